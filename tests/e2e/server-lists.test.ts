// Several servers behind one port.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Bridge, listen, runToEnd, serve } from "../support/bridge.ts";
import { Children } from "../support/children.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { Issuer } from "../support/issuer.ts";
import { callTool, echo, initialize, modern, request, textOf, textResult } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchFile } from "../support/scratch.ts";
import { DEMO } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";
import { built, SHARED_CACHE } from "../support/wasm.ts";

const list = (owner, mcpServers) => scratchFile(owner, JSON.stringify({ mcpServers }));
const entryOf = ({ command: [command, ...args] }) => ({ command, args });
const get = (url) => new Reply(url).done();

const remote = await Remote.start({ after });
const file = list({ after }, {
  demo: DEMO,
  "my notes/@home": DEMO,
  remote: { url: remote.url, headers: { Authorization: "Bearer ${env:TOKEN}" } },
  off: { ...DEMO, disabled: true },
  missing: { command: "no-such-program" },
  unset: { ...DEMO, env: { KEY: "${NOT_SET}" } },
  crashing: { command: "sh", args: ["-c", "echo last words >&2; exit 3"] },
});
const env = { TOKEN: "secret-1" };
const { origin, bridge } = await serve({ after }, ["--servers", file, "--metrics", "--log-level", "debug"], { env });

for (const name of ["demo", "my%20notes%2F%40home", "my%20notes%2f@home", "remote"]) {
  for (const [path, Transport] of [["mcp", StreamableHTTPClientTransport], ["sse", SSEClientTransport]]) {
    test(`the SDK reaches /servers/${name}/${path}`, async (t) => {
      const client = new Client({ name: "test", version: "1" });
      t.after(() => client.close());
      await client.connect(new Transport(new URL(`${origin}/servers/${name}/${path}`)));
      assert.equal((await client.callTool({ name: "echo", arguments: { text: name } })).content[0].text, name);
    });
  }
}

test("a remote gets its headers, which stay out of the log", async () => {
  await Session.open(`${origin}/servers/remote/mcp`);
  assert.deepEqual(new Set(remote.all.map((exchange) => exchange.headers.authorization)), new Set(["Bearer secret-1"]));
  assert.doesNotMatch(bridge.stderr, /secret-1/);
});

test("a modern client is served, and each server has its own metrics and sessions", async () => {
  assert.equal(textOf(await postModern(`${origin}/servers/demo/mcp`, modern(echo(1, "new"))).answer(1)), "new");
  assert.match((await get(`${origin}/servers/demo/metrics`)).body, /calls_total\{method="tools\/call"\} [1-9]/);
  assert.doesNotMatch((await get(`${origin}/servers/crashing/metrics`)).body, /calls_total\{method="tools\/call"\} [1-9]/);
  const { headers } = await Session.open(`${origin}/servers/demo/mcp`);
  assert.equal((await post(`${origin}/servers/remote/mcp`, echo(2, "x"), headers).done()).status, 404);
});

test("broken servers are named in the log, and are unhealthy while the whole is not", async () => {
  await bridge.logged(/error: \[missing\] .*no-such-program/);
  await bridge.logged(/error: \[unset\] .*line 1: the variable NOT_SET is not set/);
  await bridge.logged(/\[crashing\] .*last words/);
  await until(async () => (await get(`${origin}/servers/crashing/health`)).status === 503, "the crash to show");
  for (const [path, status] of [["", 200], ["/servers/demo", 200], ["/servers/missing", 503], ["/servers/off", 404]]) {
    assert.equal((await get(`${origin}${path}/health`)).status, status, path);
  }
});

for (const [path, status, cause] of [
  ["/servers/unset/mcp", 503, /could not be set up: .*NOT_SET is not set/],
  ["/servers/off/mcp", 404, /\/servers\/NAME/],
  ["/mcp", 404, /\/servers\/NAME/],
  ["/servers/demo", 404, /\/servers\/demo\/mcp/],
]) {
  test(`${path} gets ${status}`, async () => {
    const reply = await post(origin + path, initialize()).done();
    assert.equal(reply.status, status);
    assert.match(reply.all[0].error.message, cause);
  });
}

test("a message that is too large for a core ends no session", async (t) => {
  const { origin } = await serve(t, ["--config", list(t, { a: DEMO, b: DEMO }), "--max-memory", "8MiB"]);
  const sessions = await Promise.all(["a", "b"].map((name) => Session.open(`${origin}/servers/${name}/mcp`)));
  assert.equal((await sessions[0].send(echo(1, "x".repeat(16 << 20))).done()).status, 413);
  for (const session of sessions) assert.equal(textOf(await session.ask(echo(2, "unharmed"))), "unharmed");
});

test("a core that traps takes no other server's with it, and comes back", async (t) => {
  const bridge = new Bridge(t, ["run", built("unruly-core"), "serve", "--port", "0", "--servers", list(t, { b: DEMO }), "--demo"], { env: SHARED_CACHE });
  const [, origin] = await bridge.logged(/listening on (http:[^/]*\/\/[^/]*)\/mcp/);
  assert.equal((await get(`${origin}/trap`)).status, 500);
  await bridge.logged(/trapped/);
  for (const path of ["/servers/b/fine", "/fine"]) assert.equal((await get(origin + path)).status, 200, path);
  assert.doesNotMatch(bridge.stderr, /\[b\] .*trapped/);
});

test("large messages cross between the threads whole, in both directions", async () => {
  const session = await Session.open(`${origin}/servers/demo/mcp`);
  const texts = ["a", "b", "c"].map((letter) => letter.repeat(3 << 20));
  const answers = await Promise.all(texts.map((text, id) => session.send(echo(id, text), { accept: "text/event-stream" }).answer(id)));
  assert.ok(answers.every((answer, id) => textOf(answer) === texts[id]));
});

test("a signal lets each server's calls finish, and ends each process", async (t) => {
  const kinds = await Promise.all([0, 1].map(() => Children.prepare(t, { script: (message) => message.params?.name === "slow" })));
  const { origin, bridge } = await serve(t, ["--servers", list(t, { ...kinds.map(entryOf) }), "--drain-timeout", "60"]);
  const children = await Promise.all(kinds.map((kind) => kind.next()));
  const reply = (await Session.open(`${origin}/servers/1/mcp`)).send(callTool(1, "slow"));
  const call = await children[1].take((message) => message.params?.name === "slow", "the call");
  bridge.child.kill("SIGTERM");
  await children[0].gone();
  children[1].send(textResult(call, "done"));
  assert.equal(textOf(await reply.answer(1)), "done");
  assert.equal((await bridge.exited()).code, 0);
  await children[1].gone();
});

test("a command is served beside the list, and each trace and JSON line names its server", async (t) => {
  const { url, origin, bridge } = await serve(t, ["--servers", list(t, { a: DEMO }), "--trace", "--log-format", "json", "--demo"]);
  for (const endpoint of [url, `${origin}/servers/a/mcp`]) assert.equal(textOf(await (await Session.open(endpoint)).ask(echo(1, "x"))), "x");
  await bridge.logged(/\[a\] → tools\/call/);
  await bridge.logged(/"message":"listening on [^"]*\/servers\/a\/mcp","server":"a"/);
});

test("a token for one server is not one for another", async (t) => {
  const issuer = await Issuer.start(t);
  const { origin } = await serve(t, ["--servers", list(t, { a: DEMO, ab: DEMO }), "--oauth-issuer", issuer.url]);
  const urls = ["a", "ab"].map((name) => `${origin}/servers/${name}/mcp`);
  const replies = async (headers) => Promise.all(urls.map((url) => post(url, initialize(), headers).done()));
  const [own, other] = await replies(await issuer.authorize(urls[0]));
  assert.deepEqual([own.status, other.status], [200, 401]);
  const [, metadataUrl] = /resource_metadata="([^"]*)"/.exec(other.headers["www-authenticate"]);
  assert.equal(JSON.parse((await get(metadataUrl)).body).resource, urls[1]);
  assert.deepEqual((await replies(await issuer.authorize(origin))).map((reply) => reply.status), [200, 200]);
});

for (const name of ["demo", "remote"]) {
  for (const [onStdio, onPort] of [["connect", "connect"], ["stdio", "serve"]]) {
    test(`${onStdio} picks ${name} on stdio, and ${onPort} on a port`, async (t) => {
      const args = ["--servers", file, "--server", name];
      const client = await new StdioClient(t, [onStdio, ...args], { env }).handshake();
      const session = await Session.open((await listen(t, [onPort, ...args], { env })).url);
      for (const peer of [client, session]) assert.equal(textOf(await peer.ask(echo(1, name))), name);
    });
  }
}

test("a server that is picked keeps the pins that it has in the list", async (t) => {
  const pins = scratchFile(t, JSON.stringify({ format: "mcp-bridge-tool-pins", version: 1, servers: Object.fromEntries(["demo", "other"].map((name) => [name, { countdown: { accepted: "{}", changed: "[]" } }])) }));
  const session = await Session.open((await serve(t, ["--servers", file, "--server", "demo", "--pin-tools", pins], { env })).url);
  assert.deepEqual((await session.ask(request(1, "tools/list"))).result.tools.map(({ name }) => name), ["echo"]);
  const report = async (...flags) => (await runToEnd(t, ["pins", pins, ...flags])).stdout.match(/^\S.*/gm);
  assert.deepEqual(await report("--server", "demo", "--accept-all"), ["demo/countdown: accepted"]);
  assert.deepEqual(await report(), ["other/countdown: withheld"]);
});

test("connect needs no name for a list of one, and its flags beat the file", async (t) => {
  const own = await Remote.start(t);
  const only = list(t, { only: { url: own.url, headers: { "X-One": "file", "X-Two": "file" } }, off: { disabled: true } });
  await new StdioClient(t, ["connect", "--servers", only, "--header", "x-two: flag"], { env: { BEARER_TOKEN: "not for it" } }).handshake();
  const { headers } = own.all[0];
  assert.deepEqual([headers["x-one"], headers["x-two"], headers.authorization], ["file", "flag", undefined]);
});

for (const [name, argsFor, cause] of [
  ["no choice among several", () => ["connect", "--servers", file], /--server NAME.*demo, my notes/],
  ["an unknown name", () => ["connect", "--servers", file, "--server", "dem"], /no server is named dem;.*demo/],
  ["a disabled server", () => ["connect", "--servers", file, "--server", "off"], /off is disabled/],
  ["an unset variable", () => ["connect", "--servers", file, "--server", "unset"], /NOT_SET is not set/],
  ["a header for a command", () => ["connect", "--servers", file, "--server", "demo", "-H", "a: b"], /is a command/],
  ["a name with no list", () => ["serve", "--server", "demo"], /needs --servers FILE/],
  ["a name beside a command", () => ["serve", "--servers", file, "--server", "demo", "--demo"], /cannot be used with a command/],
  ["a command at the edge", () => ["edge", "--servers", file, "--server", "demo"], /demo is a command/],
  ["a login to a command", () => ["login", "--servers", file, "--server", "demo"], /demo is a command/],
  ["a list with no working server", (t) => ["serve", "--servers", list(t, { a: { command: "${A}" }, b: {} })], /a: .*A is not set; b: .*`command` or a `url`/],
  ["a list that is all disabled", (t) => ["serve", "--servers", list(t, { a: { disabled: true } })], /disabled/],
  ["one recording of several servers", (t) => ["serve", "--servers", file, "--record", scratchFile(t, "")], /--record/],
  ["a remote's credentials for any page", () => ["serve", "--servers", file, "--cors"], /--no-auth/],
]) {
  test(`${name} is a usage error`, async (t) => {
    const { code, stderr } = await runToEnd(t, argsFor(t), { env });
    assert.equal(code, 2, stderr);
    assert.match(stderr, cause);
  });
}
