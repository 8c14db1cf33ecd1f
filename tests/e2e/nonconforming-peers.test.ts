// Peers that bend the protocol in ways that would otherwise leave a call hanging, or run it twice.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { Reply, Session } from "../support/http-client.ts";
import { callTool, Code, elicit, encode, failure, initialize, log, request, textOf, textResult } from "../support/messages.ts";
import { connected, connectScripted, Remote } from "../support/remote.ts";
import { stockAnswer } from "../support/stock-answers.ts";

async function openCall(t, flags = [], headers = {}) {
  const { url, child } = await serveScripted(t, flags);
  const session = await Session.open(url, { capabilities: { elicitation: {} } });
  const reply = session.send(callTool(1, "work"), headers);
  return { child, reply, call: await child.take(({ params }) => params?.name === "work") };
}

test("an answer whose id has turned into a string still ends its call", async (t) => {
  const { child, reply, call } = await openCall(t);
  child.send(textResult({ id: String(call.id) }, "done"));
  assert.equal(textOf(await reply.answer(1)), "done");
});

test("two messages on one line both arrive", async (t) => {
  const { child, reply, call } = await openCall(t);
  child.write(`${encode(log("info", "first"))}${encode(log("info", "second"))}\n`);
  child.write(`${encode(log("info", "third"))}${encode(textResult(call, "done"))}\n`);
  await reply.done();
  assert.deepEqual(reply.all.map((message) => message.params?.data ?? textOf(message)), ["first", "second", "third", "done"]);
});

test("a debug line that quotes a request, or has a field named method, is no message", async (t) => {
  const { child, reply, call } = await openCall(t);
  child.write(`got ${encode(call)}\n{"event":"call","method":"tools/call","id":5}\n`);
  child.send(textResult(call, "ends in }{"));
  assert.deepEqual((await reply.done()).all.map(textOf), ["ends in }{"]);
});

test("a child that wants roots before it answers initialize is not left waiting", async (t) => {
  const { child } = await serveScripted(t, [], { script: ({ method }) => method === "initialize" });
  await child.next("initialize");
  child.send(request("early", "roots/list"));
  assert.deepEqual((await child.answer("early")).result, { roots: [] });
});

test("a server request to a client that takes no stream is refused", async (t) => {
  const { child } = await openCall(t, ["--question-timeout", "0.1"], { accept: "application/json" });
  child.send(elicit("q"));
  assert.equal((await child.answer("q")).error.code, Code.undeliverable);
});

test("a server request whose client has vanished is refused", async (t) => {
  const { child, reply } = await openCall(t, ["--question-timeout", "0.1"]);
  child.send(elicit("q"));
  await reply.next("elicitation/create");
  reply.close();
  assert.equal((await child.answer("q")).error.code, Code.undeliverable);
});

test("a tool's own error about a session does not run it again", async (t) => {
  const { remote, client } = await connected(t);
  client.send(callTool(1, "work"));
  (await remote.next("work")).json(failure(1, Code.invalidParams, "browser session not found"), 400);
  assert.equal((await client.answer(1)).error.message, "browser session not found");
  assert.equal(remote.received("work").length, 1);
});

test("a modern server that refuses initialize may be slow over the probe", async (t) => {
  const script = (x) =>
    x.subject === "initialize"
      ? x.json(failure(x.message.id, Code.methodNotFound, "no such method"), 400)
      : x.subject === "server/discover" && setTimeout(() => x.json(stockAnswer(x.message, "modern")), 1500);
  const { client } = await connectScripted(t, ["--transport", "http-only"], { era: "modern", script });
  assert.equal((await client.ask(initialize())).result.serverInfo.name, "scripted");
});

test("answers that cannot be written make the exit code 1", async (t) => {
  const { url } = await Remote.start(t);
  const launcher = ["sh", "-c", 'exec "$0" "$@" >/dev/full'];
  const { code, stderr } = await runToEnd(t, ["connect", url], { launcher, input: `${encode(initialize())}\n` });
  assert.deepEqual([code, /cannot write/.test(stderr)], [1, true]);
});

test("a null that a server would choke on is left out, and any other wrong type is refused", async (t) => {
  const { url, child } = await serveScripted(t);
  const session = await Session.open(url);
  for (const [params, forwarded] of [[null, undefined], [{ _meta: null }, {}], [{ _meta: { progressToken: null } }, { _meta: {} }]]) {
    session.send(request(1, "custom", params));
    assert.deepEqual((await child.next("custom")).params, forwarded);
  }
  for (const _meta of [[1], { progressToken: {} }]) {
    assert.equal((await session.ask(request(2, "custom", { _meta }))).error.code, Code.invalidRequest);
  }
});

test("input_required that asks for nothing and has no state fails the call at once", async (t) => {
  const { remote, client } = await connectScripted(t, [], { era: "modern" });
  await client.ask(initialize());
  client.send(callTool(1, "work"));
  const call = await remote.next("work");
  call.json({ jsonrpc: "2.0", id: call.message.id, result: { resultType: "input_required" } });
  assert.equal((await client.answer(1)).error.code, Code.badReply);
  assert.equal(remote.received("work").length, 1);
});

test("params and _meta that PHP has written as [] reach the server as objects", async (t) => {
  const { url, child } = await serveScripted(t);
  const session = await Session.open(url);
  await session.send('{"jsonrpc":"2.0","id":1,"method":"tools/list","params":[]}').answer(1);
  await session.send('{"jsonrpc":"2.0","id":2,"method":"tools/list","params":{"_meta":[ ]}}').answer(2);
  assert.deepEqual(child.received("tools/list").map(({ params }) => params), [{}, { _meta: {} }]);
});

test("--lenient-json repairs a server's NaN and its bytes that are not UTF-8, and nothing inside a string", async (t) => {
  const { url, child } = await serveScripted(t, ["--lenient-json"]);
  const reply = (await Session.open(url)).send(callTool(1, "work"));
  const result = String.raw`{"a":[NaN,-Infinity,Infinity,-1],"b":"\"NaN\\","c":"caf${"\xe9"}"}`;
  child.send(Buffer.from(`{"jsonrpc":"2.0","id":${(await child.call("work")).id},"result":${result}}`, "latin1"));
  assert.deepEqual((await reply.answer(1)).result, { a: [null, null, null, -1], b: '"NaN\\', c: "caf\ufffd" });
});

test("a server's notification counts after stray output on its line", async (t) => {
  const { url, child } = await serveScripted(t);
  const session = await Session.listening(url);
  child.write(`Working... {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n`);
  await session.next("notifications/tools/list_changed");
});

test("the HTTP+SSE stream opens whatever its client accepts", async (t) => {
  const { origin } = await serveScripted(t);
  assert.equal((await new Reply(`${origin}/sse`, { headers: { accept: "application/json" } }).opened()).status, 200);
});

for (const isGreeted of [true, false]) {
  test(`requests with no initialize, to a server that needs a session and ${isGreeted ? "gives" : "refuses"} one, are each answered`, async (t) => {
    const lacksSession = (x) => (x.subject === "initialize" ? !isGreeted : !x.headers["mcp-session-id"]);
    const script = (x) => lacksSession(x) && x.json(failure(null, -32000, "Bad Request: No valid session ID provided"), 400);
    const input = [1, 2].map((id) => `${encode(callTool(id, "echo", { text: "hi" }))}\n`).join("");
    const { stdout } = await runToEnd(t, ["connect", (await Remote.start(t, { script })).url], { input });
    const answers = stdout.trim().split("\n").map((line) => JSON.parse(line)).sort((one, other) => one.id - other.id);
    assert.deepEqual(answers.map(({ id, result }) => [id, Boolean(result)]), [[1, isGreeted], [2, isGreeted]]);
  });
}
