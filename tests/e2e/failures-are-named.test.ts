// What the log and the endpoint say when something is wrong.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BRIDGE, listen, serve } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { callTool, Code, echo, initialize, modern, textOf } from "../support/messages.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

const get = (url, headers) => new Reply(url, { headers }).done();

test("a server that hangs is reported and restarted, and its sessions go on", async (t) => {
  const hung = new Set();
  const { url, child, children, bridge } = await serveScripted(t, ["--timeout", "2", "--hang-timeout", "0.2"], { script: (_, from) => hung.has(from) });
  const session = await Session.open(url);
  hung.add(child);
  assert.equal((await session.ask(echo(1, "lost"))).error.code, Code.timeout);
  await bridge.logged(/the server hangs.*--hang-timeout/);
  await child.gone();
  await (await children.next()).next("notifications/initialized");
  assert.equal(textOf(await session.ask(echo(2, "back"))), "back");
});

test("a server that has never answered is not healthy", async (t) => {
  const { status, body } = await get(`${(await serveScripted(t, [], { script: () => true })).origin}/health`);
  assert.deepEqual([status, body], [503, "unavailable"]);
});

for (const level of ["info", "warn"]) {
  test(`at the level ${level}, a server that dies at each start is told of once, with its whole error`, async (t) => {
    const script = `Error.stackTraceLimit = 50; (function dive(depth) { if (depth) dive(depth - 1); throw new Error("no" + " token"); })(40)`;
    const { bridge } = await serve(t, ["--log-level", level, "--", process.execPath, "-e", script]);
    await bridge.logged(/has failed 3 times/);
    assert.deepEqual([/Error: no token/g, /exit status 1/g].map((text) => bridge.stderr.match(text)?.length), [1, 1], bridge.stderr);
  });
}

test("an admitted caller learns each listed server's state and cause, and the names that exist", async (t) => {
  const mcpServers = { good: { command: BRIDGE, args: ["demo-server"] }, dies: { command: "sh", args: ["-c", "exit 7"] }, absent: { command: "no-such-program" } };
  const { origin, bridge } = await serve(t, ["--servers", scratchFile(t, JSON.stringify({ mcpServers })), "--api-key", "the-key"]);
  await bridge.logged(/\[good\] the server is ready/);
  await bridge.logged(/error: \[dies\]/);
  const key = { "x-api-key": "the-key" };
  const states = await until(async () => {
    const byName = Object.fromEntries((await get(`${origin}/servers`, key)).all[0].servers.map((server) => [server.name, server]));
    return byName.dies.state === "failed" && byName;
  }, "the failure to show");
  assert.deepEqual(states.good, { name: "good", path: "/servers/good/mcp", state: "ready" });
  assert.match(states.dies.cause, /exit status 7|closed its/);
  assert.match(`${states.absent.state}: ${states.absent.cause}`, /^failed: .*no-such-program/);

  const unknown = await post(`${origin}/servers/god/mcp`, initialize(), key).done();
  assert.equal(unknown.status, 404);
  for (const name of Object.keys(mcpServers)) assert.match(unknown.body, new RegExp(name));
  assert.match((await post(`${origin}/servers/absent/mcp`, initialize(), key).done()).body, /no-such-program/);
  for (const path of ["/servers", "/servers/god/mcp"]) assert.equal((await get(origin + path)).status, 401);
  assert.equal((await get(`${origin}/health`)).body, "ok");
});

test("the start log says how callers are authenticated, and each line in a pipe or a file has its time", async (t) => {
  const open = (await serve(t, ["--demo"])).bridge;
  await open.logged(/^\d{4}-\d\d-\d\dT[\d:.]+Z mcp-bridge: callers are not authenticated/m);
  const file = join(scratchDir(t), "log");
  await serve(t, ["--demo", "--api-key", "first-key", "--api-key", "second-key", "--log-file", file]);
  await until(() => /^\d{4}\S+Z mcp-bridge: callers are authenticated by an API key \(2 configured\)/m.test(readFileSync(file, "utf8")), "the line");
});

test("a refusal is logged with what was got and what was expected", async (t) => {
  const { url, port, bridge, child } = await serveScripted(t, ["--public-host", "mcp.example", "--max-in-flight", "1", "--max-message", "1kB", "--header-timeout", "1"]);
  await post(url, initialize(), { host: "other.example" }).done();
  await bridge.logged(/with 403: .*got other.example, expected localhost or mcp.example/);
  const session = await Session.open(url);
  await session.send(echo(1, "x".repeat(2000))).done();
  await bridge.logged(/with 413: .*1000 bytes \(--max-message\)/);
  session.send(callTool(2, "work"));
  await child.call("work");
  await session.send(echo(3, "")).done();
  await bridge.logged(/with 503: .*the limit is 1 \(--max-in-flight\)/);
  await RawSocket.open(t, port);
  await bridge.logged(/closed a connection from 127.0.0.1: .*--header-timeout/);
});

test("the debug level has a line for each request, session and HTTP exchange, and no payload", async (t) => {
  const { url, bridge } = await listen(t, ["connect", (await Remote.start(t)).url, "--log-level", "debug"]);
  const session = await Session.open(url);
  for (const id of [1, 2, 3]) await session.ask(echo(id, "the payload"));
  await session.end();
  await bridge.logged(/HTTP DELETE to the server: 20\d in \d+ ms/);
  await bridge.logged(/HTTP DELETE \/mcp from 127.0.0.1: 200/);
  const count = (pattern) => bridge.stderr.match(pattern)?.length;
  const lines = [/request \d of client \d+, tools\/call echo: ok in \d+ ms/g, /HTTP POST \/mcp from 127.0.0.1: 20\d/g, /HTTP POST to the server: 20\d/g, /has begun/g, /has ended: its client deleted it/g];
  assert.deepEqual(lines.map(count), [3, 5, 5, 1, 1], bridge.stderr);
  assert.ok(!bridge.stderr.includes("the payload") && !bridge.stderr.includes(session.headers["mcp-session-id"]));
});

test("a request that is still arriving, or comes late, in an orderly stop gets 503", async (t) => {
  const { port, url, bridge } = await serve(t, ["--demo", "--log-level", "debug"]);
  const slow = await RawSocket.open(t, port);
  slow.writeHead("POST", { "content-length": 100, expect: "100-continue" });
  assert.equal(await slow.status(), 100);
  const statuses = new Set();
  const keepCalling = async () => {
    while (!bridge.exit) statuses.add((await postModern(url, modern(echo(1, "a"))).done().catch(() => ({ status: 503 }))).status);
  };
  const callers = Array.from({ length: 8 }, keepCalling);
  await until(() => statuses.has(200), "a first answer");
  bridge.child.kill("SIGTERM");
  await Promise.all(callers);
  assert.deepEqual(statuses, new Set([200, 503]));
  assert.match(slow.text, /HTTP\/1.1 503/);
  assert.match(bridge.stderr, /got SIGTERM; stopping/);
});

test("a signal that ends the bridge at once is logged", async (t) => {
  const { bridge } = await serve(t, ["--demo"]);
  bridge.child.kill("SIGUSR1");
  assert.equal((await bridge.exited()).code, 138);
  assert.match(bridge.stderr, /ended by SIGUSR1/);
});

test("a limit on the size of files stops the recording and the log, and not the bridge", async (t) => {
  const folder = scratchDir(t);
  const flags = ["--record", join(folder, "recording"), "--log-file", join(folder, "log"), "--log-level", "debug"];
  const client = await new StdioClient(t, ["connect", (await Remote.start(t)).url, ...flags], { launcher: ["prlimit", "--fsize=4096"] }).handshake();
  for (let id = 0; id < 40; id++) assert.equal(textOf(await client.ask(echo(id, "x".repeat(1000)))).length, 1000);
  await client.bridge.logged(/cannot write the log to .*File too large/);
  assert.match(readFileSync(join(folder, "log"), "utf8"), /the recording stops here: File too large/);
});
