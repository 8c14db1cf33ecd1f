import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { OVERSIZED, SMALL_LIMITS } from "../support/bad-messages.ts";
import { serveScripted } from "../support/children.ts";
import { post, Reply, Session } from "../support/http-client.ts";
import { callTool, Code, echo, initialize, textOf, textResult } from "../support/messages.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { stockAnswer } from "../support/stock-answers.ts";
import { until } from "../support/wait.ts";

for (const [framing, headers] of Object.entries({ "a length": {}, chunks: { "transfer-encoding": "chunked" } })) {
  test(`a body over --max-message, sent with ${framing}, gets 413 with its id`, async (t) => {
    const session = await Session.open((await serveScripted(t, SMALL_LIMITS)).url);
    const { status, all: [{ id, error }] } = await session.send(OVERSIZED, headers).done();
    assert.deepEqual([status, error.code, id], [413, Code.tooLarge, 9]);
    assert.match(error.message, /--max-message/);
    assert.equal(textOf(await session.ask(echo(1, "next"))), "next");
  });
}

test("a body announced as enormous gets 413 before it is sent", async (t) => {
  const raw = await RawSocket.open(t, (await serveScripted(t, SMALL_LIMITS)).port);
  raw.writeHead("POST", { "content-length": 2 ** 40 });
  assert.equal(await raw.status(), 413);
});

test("a session past --max-sessions gets 503 until one ends", async (t) => {
  const { url } = await serveScripted(t, ["--max-sessions", "1"]);
  const only = await Session.open(url);
  const { status, all: [{ id, error }] } = await post(url, initialize()).done();
  assert.deepEqual([status, id, error.code], [503, "init", Code.overloaded]);
  await only.end();
  await Session.open(url);
});

test("a call past --max-in-flight gets 503 until one ends", async (t) => {
  const { url, child } = await serveScripted(t, ["--max-in-flight", "1"]);
  const session = await Session.open(url);
  session.send(callTool(1, "work"));
  const call = await child.call("work");
  const { status, all: [{ id, error }] } = await session.send(echo(2, "")).done();
  assert.deepEqual([status, id, error.code], [503, 2, Code.overloaded]);
  child.send(textResult(call, ""));
  await session.answer(1);
  assert.equal(textOf(await session.ask(echo(3, "room"))), "room");
});

test("a caller past --rate-limit gets 429 with Retry-After, and other callers do not", async (t) => {
  const { url } = await serveScripted(t, ["--stateless", "--rate-limit", "2", "--api-key", "greedy", "--api-key", "modest"]);
  const callAs = (key) => post(url, echo(1, ""), { "x-api-key": key }).done();
  const burst = await Promise.all(Array.from({ length: 20 }, () => callAs("greedy")));
  assert.deepEqual(new Set(burst.map(({ status }) => status)), new Set([200, 429]));
  assert.equal((await callAs("modest")).status, 200);
  await sleep(1000 * Number(burst.find(({ status }) => status === 429).headers["retry-after"]));
  assert.equal((await callAs("greedy")).status, 200);
});

for (const [name, opening] of Object.entries({ "says nothing": "", "never finishes its head": "POST /mcp HTTP/1.1\r\n" })) {
  test(`a connection that ${name} is closed at --header-timeout`, async (t) => {
    const raw = await RawSocket.open(t, (await serveScripted(t, ["--header-timeout", "0.2"])).port);
    raw.socket.write(opening);
    await raw.closed();
  });
}

test("a body that never comes gets 408 at --stall-timeout", async (t) => {
  const raw = await RawSocket.open(t, (await serveScripted(t, ["--stall-timeout", "0.2"])).port);
  raw.writeHead("POST", { "content-length": 100 });
  assert.equal(await raw.status(), 408);
});

test("a connection past --max-connections is refused until one closes", async (t) => {
  const { port, origin } = await serveScripted(t, ["--max-connections", "1"]);
  const holder = await RawSocket.open(t, port);
  holder.writeHead("GET", {});
  await holder.status();
  const healthStatus = () => new Reply(`${origin}/health`).done().then(({ status }) => status, ({ code }) => code);
  assert.ok([503, "ECONNRESET", "EPIPE"].includes(await healthStatus()));
  holder.socket.destroy();
  await until(async () => (await healthStatus()) === 200, "room for a connection");
});

test("--timeout fails a silent call, and cancels it at the child, but does not hurry the child's start", async (t) => {
  const { url, child } = await serveScripted(t, ["--timeout", "0.3"], { script: ({ method }) => method === "initialize" });
  const opening = await child.next("initialize");
  // Past --timeout, which must have no effect yet.
  await sleep(600);
  child.send(stockAnswer(opening, "legacy"));
  assert.equal((await (await Session.open(url)).ask(callTool(1, "work"))).error.code, Code.timeout);
  assert.equal((await child.next("notifications/cancelled")).params.requestId, (await child.call("work")).id);
});
