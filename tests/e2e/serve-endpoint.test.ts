import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { Bridge, runToEnd, serve } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { post, Reply, Session } from "../support/http-client.ts";
import { callTool, echo, initialize, INITIALIZED, request, success, textOf } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";

const { url, origin, port } = await serveScripted({ after });
const session = await Session.open(url);
const ping = request(1, "ping");
const NO_SESSION = { "mcp-session-id": undefined };
const UNKNOWN_SESSION = { "mcp-session-id": "unknown" };
const bodiless = (method, headers) => new Reply(url, { method, headers: { ...session.headers, accept: "text/event-stream", ...headers } });

for (const [name, send, status] of [
  ["a request", () => session.send(ping), 200],
  ["a request to /mcp/", () => post(`${url}/`, ping, session.headers), 200],
  ["a request with a query", () => post(`${url}?a=b`, ping, session.headers), 200],
  ["a request with a charset", () => session.send(ping, { "content-type": "application/json; charset=utf-8" }), 200],
  ["a chunked request", () => session.send(ping, { "transfer-encoding": "chunked" }), 200],
  ["a request that accepts anything", () => session.send(ping, { accept: "*/*" }), 200],
  ["a request with no revision header", () => session.send(ping, { "mcp-protocol-version": undefined }), 200],
  ["a notification", () => session.send(INITIALIZED), 202],
  ["a response", () => session.send(success("stray", {})), 202],
  ["a request with an unsupported revision", () => session.send(ping, { "mcp-protocol-version": "1999-01-01" }), 400],
  ["a request with no session", () => session.send(ping, NO_SESSION), 400],
  ["a GET with no session", () => bodiless("GET", NO_SESSION), 400],
  ["a DELETE with no session", () => bodiless("DELETE", NO_SESSION), 400],
  ["a request in an unknown session", () => session.send(ping, UNKNOWN_SESSION), 404],
  ["a GET in an unknown session", () => bodiless("GET", UNKNOWN_SESSION), 404],
  ["a DELETE in an unknown session", () => bodiless("DELETE", UNKNOWN_SESSION), 404],
  ["another path", () => post(`${origin}/elsewhere`, ping, session.headers), 404],
  ["/metrics without --metrics", () => new Reply(`${origin}/metrics`), 404],
  ["a PUT", () => bodiless("PUT"), 405],
  ["a request that accepts only HTML", () => session.send(ping, { accept: "text/html" }), 406],
  ["a request in text/plain", () => session.send(ping, { "content-type": "text/plain" }), 415],
]) {
  test(`${name} gets ${status}`, async () => {
    const reply = await send().done();
    assert.equal(reply.status, status, reply.body);
    if (status === 200) assert.deepEqual(reply.all, [success(1, {})]);
    if (status === 202) assert.equal(reply.body, "");
    if (status === 405) assert.match(reply.headers.allow, /POST/);
  });
}

test("session ids are long, visible ASCII, and differ", async () => {
  const ids = [session, await Session.open(url)].map(({ headers }) => headers["mcp-session-id"]);
  assert.match(ids[0], /^[\x21-\x7e]{22,}$/);
  assert.notEqual(ids[0], ids[1]);
});

test("DELETE ends a session and its stream", async () => {
  const doomed = await Session.open(url);
  const stream = await doomed.stream().opened();
  assert.match(stream.headers["content-type"], /^text\/event-stream/);
  assert.ok([200, 204].includes((await doomed.end()).status));
  await stream.done();
  assert.equal((await doomed.send(ping).done()).status, 404);
});

for (const [asked, given] of [["2024-11-05"], ["2025-03-26"], ["2025-06-18"], ["2025-11-25"], ["1999-01-01", "2025-11-25"]]) {
  test(`a client that asks for ${asked} gets ${given ?? "it"}`, async () => {
    const { result } = await post(url, initialize({}, asked)).answer("init");
    assert.deepEqual([result.protocolVersion, result.serverInfo.name], [given ?? asked, "scripted"]);
  });
}

test("a 2025-03-26 batch gets every answer, and one of notifications gets 202", async () => {
  const batcher = await Session.open(url, { version: "2025-03-26" });
  const reply = await batcher.send([echo(1, "one"), INITIALIZED, echo(2, "two")]).done();
  assert.deepEqual(reply.all.map((answer) => [answer.id, textOf(answer)]).sort(), [[1, "one"], [2, "two"]]);
  assert.equal((await batcher.send([INITIALIZED]).done()).status, 202);
});

const hasIpv6 = Object.values(networkInterfaces()).flat().some(({ address }) => address === "::1");
for (const host of ["127.0.0.1", "localhost", "[::1]"]) {
  test(`${host} reaches /health and /mcp`, { skip: host === "[::1]" && !hasIpv6 && "no IPv6 here" }, async () => {
    const health = await new Reply(`http://${host}:${port}/health`).done();
    assert.deepEqual([health.status, health.body], [200, "ok"]);
    assert.ok((await post(`http://${host}:${port}/mcp`, initialize()).answer("init")).result);
  });
}

test("--path and --health move the endpoints", async (t) => {
  const moved = await serveScripted(t, ["--path", "/rpc", "--health", "/alive"]);
  await Session.open(`${moved.origin}/rpc`);
  const replies = [new Reply(`${moved.origin}/alive`), new Reply(`${moved.origin}/health`), post(moved.url, initialize())];
  assert.deepEqual(await Promise.all(replies.map(async (reply) => (await reply.done()).status)), [200, 404, 404]);
});

test("--port 0 reports the same port on stderr and in --port-file", async (t) => {
  const portFile = join(scratchDir(t), "port");
  const bridge = new Bridge(t, ["serve", "--demo", "--port", "0", "--port-file", portFile]);
  const [, chosen] = await bridge.logged(/listening on http:\/\/127\.0\.0\.1:(\d+)\/mcp/);
  await Session.open(`http://127.0.0.1:${chosen}/mcp`);
  assert.equal(readFileSync(portFile, "utf8"), `${chosen}\n`);
});

test("the default port is 8000", async (t) => {
  // If something else on this machine holds it, the complaint names it just the same.
  await new Bridge(t, ["serve", "--demo"]).logged(/\b8000\b/);
});

test("a port in use is fatal, by number", async (t) => {
  const bridge = new Bridge(t, ["serve", "--demo", "--port", String(port)]);
  assert.equal((await bridge.exited()).code, 1);
  assert.match(bridge.stderr, new RegExp(port));
});

test("the demo echoes, counts down, and prints a curl line that works", async (t) => {
  const demo = await serve(t, ["--demo"]);
  const visitor = await Session.open(demo.url);
  assert.equal(textOf(await visitor.ask(echo(1, "hello"))), "hello");
  assert.ok((await visitor.ask(callTool(2, "countdown", { from: 2 }, { _meta: { progressToken: "t" } }))).result);
  assert.ok(visitor.received("notifications/progress").length >= 2);
  const [curl] = await demo.bridge.logged(new RegExp(`curl .*:${demo.port}/.*`));
  assert.match(execSync(curl, { encoding: "utf8", stdio: "pipe", env: { PATH: process.env.PATH } }), /"result"/);
});

test("the demo server answers the requests that are open when its stdin ends", async (t) => {
  const input = [callTool(1, "countdown", { from: 2 }), echo(2, "hello")].map((call) => `${JSON.stringify(call)}\n`);
  const { code, stdout } = await runToEnd(t, ["demo-server"], { input: input.join("") });
  const answers = stdout.split("\n").filter(Boolean).map((line) => textOf(JSON.parse(line)));
  assert.deepEqual([code, answers.sort()], [0, ["Lift-off!", "hello"]]);
});
