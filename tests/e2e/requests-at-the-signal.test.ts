// A request that reaches the bridge just as SIGTERM does must get an HTTP answer, or a refused connection.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { listen, serve } from "../support/bridge.ts";
import { until } from "../support/wait.ts";

const BODY = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "c", version: "1" } } });
const POST = `POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\nContent-Length: ${BODY.length}\r\n\r\n${BODY}`;
const VERBS = {
  edge: async (t, ...flags) => listen(t, ["edge", (await serve(t, ["--demo"])).url, ...flags], { env: { MCP_BRIDGE_SECRET: "s".repeat(32) } }),
  serve: (t) => serve(t, ["--demo"]),
};

async function open(port) {
  const peer = { socket: connect(port, "127.0.0.1").on("error", () => {}), reply: "" };
  peer.socket.on("data", (bytes) => (peer.reply += bytes));
  await once(peer.socket, "connect");
  return peer;
}
const unanswered = async (peers) => (await until(() => peers.every(({ socket }) => socket.closed), "the close"), peers.filter(({ reply }) => !reply.startsWith("HTTP/1.1 ")).length);

for (const [verb, start] of Object.entries(VERBS)) {
  test(`${verb}: requests that were sent before the signal, and wait to be accepted, are answered`, async (t) => {
    const { bridge, port } = await start(t);
    bridge.child.kill("SIGSTOP"); // as if it were not scheduled for a moment
    const peers = await Promise.all(Array.from({ length: 300 }, () => open(port)));
    for (const { socket } of peers) await new Promise((done) => socket.write(POST, done));
    bridge.child.kill("SIGTERM");
    bridge.child.kill("SIGCONT");
    assert.equal(await unanswered(peers), 0);
  });
}

for (const isUsed of [true, false]) {
  test(`edge: a request just after the signal, on a connection that is ${isUsed ? "kept alive" : "unused"}, is its last`, async (t) => {
    const { bridge, port, origin } = await VERBS.edge(t);
    const peer = await open(port);
    if (isUsed) peer.socket.write("GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");
    await (isUsed ? until(() => peer.reply, "health") : fetch(`${origin}/health`, { headers: { connection: "close" } }));
    bridge.child.kill("SIGTERM");
    await bridge.logged(/got SIGTERM/);
    peer.reply = "";
    peer.socket.write(POST);
    assert.equal(await unanswered([peer]), 0);
    assert.match(peer.reply, /^HTTP\/1.1 200 [^]*connection: close/);
  });
}

test("edge: a GET stream ends in good order at the signal, and does not use up the drain time", async (t) => {
  const { bridge, url } = await VERBS.edge(t, "--drain-timeout", "1h");
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  headers["mcp-session-id"] = (await fetch(url, { method: "POST", headers, body: BODY })).headers.get("mcp-session-id");
  const stream = await fetch(url, { headers });
  assert.equal(stream.status, 200);
  bridge.child.kill("SIGTERM");
  assert.equal((await bridge.exited()).code, 0);
  await assert.doesNotReject(stream.text());
});
