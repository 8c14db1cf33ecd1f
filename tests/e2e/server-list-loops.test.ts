// An entry that leads back to the bridge that reads it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { BRIDGE, Bridge, runToEnd, serve } from "../support/bridge.ts";
import { freePort } from "../support/edge.ts";
import { post, Session } from "../support/http-client.ts";
import { echo, initialize, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";

const skippedIn = ({ stderr }) => [...stderr.matchAll(/the server (\S+) is skipped/g)].map(([, name]) => name);
const echoes = async (peer) => assert.equal(textOf(await peer.ask(echo(1, "x"))), "x");

for (const host of ["localhost", "0.0.0.0"]) {
  test(`on ${host}, our own port is skipped however it is spelt`, async (t) => {
    const [port, remote] = [await freePort(), await Remote.start(t)];
    const spellings = ["LocalHost", "127.0.0.1", "127.1", "0.0.0.0", "[::ffff:127.0.0.1]"];
    const own = Object.fromEntries(spellings.map((name, place) => [`own${place}`, { url: `http://${name}:${port}/servers/own${place}/mcp` }]));
    own.shim = { command: BRIDGE, args: ["connect", `http://localhost:${port}/servers/shim/mcp`] };
    const home = new Home(t, { "mcp.json": { mcpServers: { ...own, other: { url: remote.url } } } });
    const bridge = new Bridge(t, ["serve", "--servers", "mcp.json", "--host", host, "--port", String(port)], home.options());
    await bridge.logged(/listening on/);
    assert.deepEqual(skippedIn(bridge), Object.keys(own));
    assert.equal((await post(`http://127.0.0.1:${port}/servers/own0/mcp`, initialize()).done()).status, 404);
    await echoes(await Session.open(`http://127.0.0.1:${port}/servers/other/mcp`));
  });
}

test("a public host is skipped, but not another server of that name", async (t) => {
  const [proxy, remote] = [await Remote.start(t), await Remote.start(t)];
  const name = `localhost:${new URL(proxy.url).port}`;
  const mcpServers = { own: { url: `http://${name}/servers/own/mcp` }, other: { url: remote.url.replace("127.0.0.1", "localhost") } };
  const { bridge, origin } = await serve(t, ["--servers", "mcp.json", "--public-host", name, "--no-auth"], new Home(t, { "mcp.json": { mcpServers } }).options());
  await bridge.logged(/listening on/);
  assert.deepEqual(skippedIn(bridge), ["own"]);
  await echoes(await Session.open(`${origin}/servers/other/mcp`));
});

for (const verb of ["serve", "connect", "edge"]) {
  test(`${verb} refuses to pick itself`, async (t) => {
    const port = await freePort();
    const home = new Home(t, { "mcp.json": { mcpServers: { a: { url: `http://localhost:${port}/mcp` } } } });
    const { code, stderr } = await runToEnd(t, [verb, "--servers", "mcp.json", "--server", "a", "--port", String(port)], home.options());
    assert.equal(code, 2);
    assert.match(stderr, /a: its URL points to this bridge itself/);
  });
}

test("a loop through a forwarded port, under --port 0, ends at its first turn", async (t) => {
  let [port, connections] = [0, 0];
  const forwarder = createServer((socket) => {
    connections++;
    t.after(() => socket.destroy());
    socket.on("error", () => {}).pipe(connect(port, "127.0.0.1").on("error", () => {})).pipe(socket);
  });
  await once(forwarder.listen(0, "127.0.0.1"), "listening");
  t.after(() => forwarder.close());
  const mcpServers = { own: { url: `http://127.0.0.1:${forwarder.address().port}/servers/own/mcp` }, demo: DEMO };
  const served = await serve(t, ["--servers", "mcp.json"], new Home(t, { "mcp.json": { mcpServers } }).options());
  port = served.port;
  const { error } = await post(`${served.origin}/servers/own/mcp`, initialize()).answer(initialize().id);
  assert.match(error.message, /this bridge itself/);
  assert.ok(connections < 10, `${connections} connections`);
  await echoes(await Session.open(`${served.origin}/servers/demo/mcp`));
});

test("a command that would start its own entry is skipped, and one that picks another is served", async (t) => {
  const bridge = (...args) => ({ command: BRIDGE, args });
  const mcpServers = {
    all: bridge("serve", "--port", "0", "--servers", "~/mcp.json"),
    itself: bridge("connect", "--config=./mcp.json", "--server", "itself"),
    another: bridge("connect", "--servers", "mcp.json", "--server", "demo"),
    demo: DEMO,
  };
  const served = await serve(t, ["--servers", "mcp.json"], new Home(t, { "mcp.json": { mcpServers } }).options());
  await echoes(await Session.open(`${served.origin}/servers/another/mcp`));
  assert.deepEqual(skippedIn(served.bridge), ["all", "itself"]);
});

test("an entry that connects through its own list, with no name, gets the other server", async (t) => {
  const args = ["connect", "--servers", "mcp.json"];
  await echoes(await new StdioClient(t, args, new Home(t, { "mcp.json": { mcpServers: { bridge: { command: BRIDGE, args }, demo: DEMO } } }).options()).handshake());
});

test("behind a script, or by way of another entry, the second bridge refuses", async (t) => {
  const script = (line) => ({ command: "sh", args: ["-c", `exec '${BRIDGE}' ${line} --servers mcp.json`] });
  const mcpServers = { all: script("serve --port 0"), ping: script("connect --server pong"), pong: script("connect --server ping") };
  const { all, ping } = await new Home(t, { "mcp.json": { mcpServers } }).examine("mcp.json");
  assert.match(all.cause, /an entry of this list has started this bridge/);
  assert.match(ping.cause, /would start itself/);
});
