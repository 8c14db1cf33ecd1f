// One peer does its worst under --max-memory 256MiB, with the whole bridge capped at twice that.
// A bystander calls all the while, and must lose nothing.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { post, postModern, Session } from "../support/http-client.ts";
import { callTool, cancel, Code, echo, encodeLine, initialize, modern, notification, request, textOf, TOOLS_CHANGED } from "../support/messages.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { until } from "../support/wait.ts";

const MIB = 2 ** 20;
const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const large = (id, bytes) => callTool(id, "large", { bytes });

/** Sends `payload` in the session, and reads no more of the reply than its first bytes. */
async function sendUnread(t, { port, session }, payload, headers = {}) {
  const [raw, body] = [await RawSocket.open(t, port), JSON.stringify(payload)];
  raw.socket.pause();
  raw.writeHead("POST", { ...session.headers, ...headers, "content-length": body.length });
  raw.socket.write(body);
  return raw;
}

/** The server answers in order, so all earlier answers have passed the bridge by then. */
const drained = ({ session }) => until(async () => (await session.send(echo("last", "")).done()).status === 200, "the last answer");

const KINDS = {
  async "a POST of a million entries"(t, { session }) {
    assert.equal((await session.send(`[${"1,".repeat(1_000_000)}1]`).done()).status, 413);
    assert.equal((await session.send(`[${"1,".repeat(60_000)}1]`).done()).all.length, 60_001);
  },
  async "a batch of many short entries with many keys"(t, { url }) {
    const entry = `{"jsonrpc":"2.0","method":"a","params":{${'"":0,'.repeat(62)}"":0}}`;
    assert.equal((await post(url, `[${many(65_536, () => entry)}]`).done()).status, 413);
  },
  async "a list whose tool mirrors thousands of long paths"(t, { url, session }) {
    const children = Object.fromEntries(many(3000, (index) => [`a${index}`, { type: "string", "x-mcp-header": `a${index}` }]));
    const tools = [{ name: "wide", inputSchema: { type: "object", properties: { ["x".repeat(100_000)]: { type: "object", properties: children } } } }];
    await session.ask(callTool(1, "notify", { tools }));
    assert.equal(textOf(await postModern(url, modern(echo(1, "a"))).answer(1)), "a");
  },
  async "millions of keys in params"(t, { session }) {
    const keys = many(3_000_000, (index) => `"k${index}":1`).join();
    const { all } = await session.send(`{"jsonrpc":"2.0","id":1,"params":{${keys},"name":"echo","arguments":{"text":"a"}},"method":"tools/call"}`).done();
    assert.equal(textOf(all[0]), "a");
  },
  async "a batch of 200 answers of 2 MB that nobody reads"(t, scene) {
    for (const accept of ["application/json, text/event-stream", "application/json"]) {
      await sendUnread(t, scene, many(200, (id) => large(id, 2 * MIB)), { accept });
      await scene.bridge.logged(accept.includes("stream") ? /too much is unread/ : /too large together/);
    }
    await drained(scene);
  },
  async "80 answers of 10 MB that nobody reads"(t, scene) {
    await Promise.all(many(80, (id) => sendUnread(t, scene, large(id, 10 * MIB))));
    await scene.bridge.logged(/too much is unread/);
    await drained(scene);
  },
  async "large answers for sessions that have gone"(t, { url, bridge }) {
    for (const session of await Promise.all(many(30, () => Session.open(url)))) {
      (await session.send(callTool(1, "large", { bytes: 10 * MIB, waits: true })).opened()).close();
    }
    await (await Session.open(url)).send(notification("notifications/release")).done();
    await bridge.logged(/dropped what was kept for the clients that read least/);
  },
  async "uploads that never end"(t, { port, session, bridge }) {
    for (const raw of await Promise.all(many(12, () => RawSocket.open(t, port)))) {
      raw.writeHead("POST", { ...session.headers, "content-length": 40 * MIB });
      raw.socket.write(Buffer.alloc(30 * MIB, " "));
    }
    await bridge.logged(/too many large requests/);
  },
  async "an answer that the memory cannot hold, and one that it just can"(t, { session }) {
    assert.equal((await session.ask(large(1, 63.9 * MIB))).error.code, Code.tooLarge);
    assert.equal(textOf(await session.ask(large(2, 50 * MIB))).length, 50 * MIB);
  },
  async "sessions with the largest declarations, and their subscriptions"(t, { url, session }) {
    const declared = initialize({ experimental: { a: "x".repeat(16_000) } });
    await until(async () => (await Promise.all(many(100, () => post(url, declared).done()))).some(({ status }) => status === 503), "a refusal");
    const { all } = await session.send(many(100, (id) => request(id, "resources/subscribe", { uri: `${id}`.repeat(4000) }))).done();
    assert.ok(all.some(({ error }) => error?.code === Code.overloaded));
  },
  async "floods of changes, and of tiny lines, to 1,000 idle sessions"(t, { url, session, bystander }) {
    for (let wave = 0; wave < 10; wave++) await Promise.all(many(100, () => post(url, initialize()).done()));
    const stream = await bystander.stream().opened();
    const huge = notification(TOOLS_CHANGED.method, { padding: "x".repeat(MIB) });
    for (const [line, times] of [[encodeLine(TOOLS_CHANGED), 1000], [encodeLine(huge), 3], ["1\n", 500_000]]) {
      await session.send(callTool(1, "notify", { line: String(line), times })).done();
    }
    await stream.next(TOOLS_CHANGED.method);
    assert.ok(stream.all.length < 100, `${stream.all.length} notifications`);
  },
  async "cancellations by the ten thousand beside open calls, and errors with no id"(t, { session }) {
    await session.send(many(900, (id) => callTool(id, "never"))).opened();
    assert.equal((await session.send(many(50_000, (id) => cancel(1000 + id))).done()).status, 202);
    for (let count = 0; count < 50; count++) await session.send(notification("notifications/unknown")).done();
  },
  async "calls that never return, from a client that vanishes"(t, { url, session, bridge }) {
    (await session.send(many(1000, (id) => callTool(id, "never"))).opened()).close();
    const other = await Session.open(url);
    await until(async () => (await other.send(many(100, (id) => echo(id, ""))).done()).status === 200, "room");
    await bridge.logged(/ended a session: its client has gone/);
  },
};

for (const [kind, harm] of Object.entries(KINDS)) {
  test(kind, async (t) => {
    const server = [process.execPath, join(import.meta.dirname, "bulk-server.ts")];
    const served = await serve(t, ["--max-memory", "256MiB", "--", "prlimit", "--data=unlimited", ...server], { launcher: ["prlimit", `--data=${512 * MIB}:`] });
    const [session, bystander] = [await Session.open(served.url), await Session.open(served.url)];
    let isOver = false;
    const keepCalling = async () => {
      for (let id = 0, isLast = false; !isLast; id++) {
        isLast = isOver;
        const text = `${id}`.padEnd(id % 4 ? 0 : 100_000);
        assert.equal(textOf(await bystander.ask(echo(id, text))), text);
      }
    };
    await Promise.all([keepCalling(), harm(t, { ...served, session, bystander }).finally(() => (isOver = true))]);
    assert.doesNotMatch(served.bridge.stderr, /the core/);
  });
}
