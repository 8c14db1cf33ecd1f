// Ten times what a default limit allows, with the bridge's memory capped. It must refuse, and then go on serving.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, truncateSync } from "node:fs";
import http from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { test } from "node:test";
import { BRIDGE, runToEnd, serve } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { post, POST_HEADERS, postModern, Session } from "../support/http-client.ts";
import { callTool, Code, echo, elicit, encodeLine, initialize, log, modern, request, textOf } from "../support/messages.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

const MIB = 2 ** 20;
const CAPPED = { launcher: ["prlimit", `--data=${512 * MIB}`] };
const BLOCK = Buffer.alloc(MIB, "x");
const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const echoes = async (client) => assert.equal(textOf(await client.ask(echo("after", "alive"))), "alive");
const pour = (head, tail, sink, end) => pipeline(Readable.from([head, ...many(640, () => BLOCK), tail]), sink, { end }).catch(() => {});
const demo = (t, flags = []) => serve(t, ["--demo", ...flags], CAPPED);
const HUGE_CALL = ['{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"', '"}}}\n'];

async function connected(t, script) {
  const remote = await Remote.start(t, { script });
  return { remote, client: await new StdioClient(t, ["connect", remote.url], CAPPED).handshake() };
}

test("a line of 640 MiB from a client", async (t) => {
  const { client } = await connected(t);
  await pour(...HUGE_CALL, client.bridge.child.stdin, false);
  assert.equal((await client.answer(1)).error.code, Code.tooLarge);
  await echoes(client);
});

test("a body of 640 MiB from each of eight clients at once", async (t) => {
  const { url } = await demo(t);
  const session = await Session.open(url);
  const upload = async () => {
    const sent = http.request(url, { method: "POST", headers: { ...POST_HEADERS, ...session.headers } });
    t.after(() => sent.destroy());
    pour(...HUGE_CALL, sent, true);
    return (await once(sent, "response"))[0].statusCode;
  };
  for (const status of await Promise.all(many(8, upload))) assert.ok([413, 503].includes(status), String(status));
  await echoes(session);
});

for (const [name, status, type, prefix, code] of [
  ["answer", 200, "application/json", "", Code.tooLarge],
  ["event", 200, "text/event-stream", "data: ", Code.tooLarge],
  ["error page", 500, "text/html", "", Code.badReply],
]) {
  test(`an ${name} of 640 MiB from a server`, async (t) => {
    const head = ({ id }) => `${prefix}{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":{"a":"`;
    const { client } = await connected(t, (x) => x.subject === "huge" && pour(head(x.message), '"}}\n\n', x.response.writeHead(status, { "content-type": type }), true));
    assert.equal((await client.ask(callTool(1, "huge"))).error.code, code);
    await echoes(client);
  });
}

test("a process that writes 640 MiB to each stream, with no line break", async (t) => {
  const written = join(scratchDir(t), "written");
  const script = `head -c ${640 * MIB} /dev/zero | tr '\\0' x | tee /dev/stderr; echo; touch "$0"; exec "$@"`;
  const { url, bridge } = await serve(t, ["--", "sh", "-c", script, written, BRIDGE, "demo-server"], CAPPED);
  // No string of Node's could hold the log.
  bridge.child.stderr.removeAllListeners("data").resume();
  // The unoptimized binary copies into the core a byte at a time.
  await until(() => bridge.exit ?? existsSync(written), "both streams to be read", 180_000);
  await echoes(await Session.open(url));
});

test("nesting, a head, a URI and a declaration of ten times their size", async (t) => {
  const { url, port } = await serveScripted(t, [], CAPPED);
  const session = await Session.open(url, { capabilities: { experimental: { a: "x".repeat(160 * 1024) } } });
  const deep = await session.send(`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":${"[".repeat(10_240)}${"]".repeat(10_240)}}}`).done();
  assert.equal(deep.all[0].error.code, Code.invalidRequest);
  assert.equal((await session.ask(request(2, "resources/subscribe", { uri: "x".repeat(80 * 1024) }))).error.code, Code.invalidParams);
  const raw = await RawSocket.open(t, port);
  raw.writeHead("POST", { "x-padding": "x".repeat(2560 * 1024) });
  await raw.closed();
  await echoes(session);
});

test("10,240 calls in flight, and as many subscriptions", async (t) => {
  const { url } = await serveScripted(t, [], CAPPED);
  const [session, other] = [await Session.open(url, { version: "2025-03-26" }), await Session.open(url)];
  const refused = [];
  for (let wave = 0; wave < 20; wave++) {
    const { all } = await session.send(many(512, (id) => request(id, "resources/subscribe", { uri: `a:${wave}-${id}` }))).done();
    refused.push(...all.filter(({ error }) => error?.code === Code.overloaded));
  }
  assert.equal(refused.length, 10_240 - 1024);
  const replies = many(160, (wave) => session.send(many(64, (id) => callTool(`${wave}-${id}`, "never"))));
  await until(() => replies.filter(({ ended }) => ended).length === 160 - 16, "all but 1,024 calls to be refused");
  await session.end();
  await echoes(other);
});

test("10,240 calls from a stdio client are all answered", async (t) => {
  const { client } = await connected(t);
  client.bridge.child.stdin.write(Buffer.concat(many(10_240, (id) => encodeLine(echo(id, "a")))));
  await until(() => client.all.filter(({ result }) => result?.content).length === 10_240, "every answer");
});

test("20,480 server requests, and ten times the notifications that an absent client is kept", async (t) => {
  const { url, child } = await serveScripted(t, [], CAPPED);
  const session = await Session.open(url, { capabilities: { elicitation: {} } });
  const reply = session.send(callTool(1, "ask"));
  await child.call("ask");
  child.write(Buffer.concat(many(20_480, (id) => encodeLine(elicit(id)))));
  await until(() => child.all.filter(({ error }) => error?.code === Code.undeliverable).length >= 20_480 - 2048, "refusals");
  reply.close();
  for (let count = 0; count < 80; count++) child.send(log("error", BLOCK.toString()));
  await child.flush();
  await echoes(session);
});

// The defaults of these are more than one machine's client can pass tenfold.
test("ten times --max-connections, --max-sessions and --rate-limit", async (t) => {
  const { url, port } = await demo(t, ["--max-connections", "100", "--max-sessions", "100"]);
  const statuses = [];
  for (let count = 0; count < 1000; count += 50) statuses.push(...(await Promise.all(many(50, async () => (await post(url, initialize(), { connection: "close" }).done()).status))));
  assert.deepEqual([200, 503].map((status) => statuses.filter((one) => one === status).length), [100, 900]);
  const sockets = many(1000, () => connect(port, "127.0.0.1").on("error", () => {}));
  await until(async () => (await post(url, initialize(), { connection: "close" }).done().catch(() => ({ body: "--max-connections" }))).body.includes("--max-connections"), "a refusal");
  for (const socket of sockets) socket.destroy();
  await until(async () => (await postModern(url, modern(echo(1, "a"))).done().catch(() => ({}))).status === 200, "room");

  const limited = await demo(t, ["--rate-limit", "20"]);
  const burst = await Promise.all(many(200, () => postModern(limited.url, modern(echo(1, "a"))).done()));
  assert.deepEqual(new Set(burst.map(({ status }) => status)), new Set([200, 429]));
});

const sparse = (t, size) => {
  const file = scratchFile(t, "");
  truncateSync(file, size);
  return file;
};
const NOWHERE = "http://127.0.0.1:1/mcp";
for (const [name, args, cause] of [
  ["a list of 640 MiB", (t) => ["serve", "--servers", sparse(t, 640 * MIB)], /larger than 67108864/],
  ["mocks of 640 MiB", (t) => ["stdio", "--stdio-mocks-file", sparse(t, 640 * MIB), "cat"], /larger than 67108864/],
  ["a header file of 10 MiB", (t) => ["connect", NOWHERE, "--header-file", sparse(t, 10 * MIB)], /over 1 MiB/],
  ["2,560 headers", () => ["connect", NOWHERE, ...many(2560, (index) => `--header=x-${index}:a`)], /256/],
  ["2,560 servers", (t) => ["serve", "--servers", scratchFile(t, JSON.stringify({ mcpServers: Object.fromEntries(many(2560, (index) => [index, { command: "cat" }])) }))], /256/],
]) {
  test(name, async (t) => {
    const { code, stderr } = await runToEnd(t, args(t), CAPPED);
    assert.ok(code === 1 || code === 2, stderr);
    assert.match(stderr, cause);
  });
}
