// A legacy child's request parks its call until a modern client retries with our requestState.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serveScripted } from "../support/children.ts";
import { postModern } from "../support/http-client.ts";
import { callTool, Code, elicit, log, modern, progress, request, textOf, textResult } from "../support/messages.ts";

const ABLE = { elicitation: {} };
const ACCEPT = { action: "accept", content: {} };
const ALICE = { "x-api-key": "alice" };
const ORIGINAL = callTool(1, "asks", { amount: 1 });

const serveKeyed = (t, flags = []) => serveScripted(t, ["--api-key", "alice", "--api-key", "bob", ...flags]);

/** Makes a call at which the child sends a request. */
async function provoke({ url, child }, { original = ORIGINAL, capabilities = ABLE, question = "q" } = {}) {
  const reply = postModern(url, modern(original, capabilities), ALICE);
  const call = await child.take(({ method, params }) => method === original.method && params?.name === original.params.name);
  child.send(elicit(question));
  return { reply, call };
}

async function park(front, options) {
  const { reply, call } = await provoke(front, options);
  const { resultType, inputRequests, requestState } = (await reply.answer(1)).result;
  assert.equal(resultType, "input_required");
  const inputResponses = { [Object.keys(inputRequests)[0]]: ACCEPT };
  const retry = (changes = {}, headers = ALICE, method = ORIGINAL.method) =>
    postModern(front.url, modern(request(2, method, { ...ORIGINAL.params, inputResponses, requestState, ...changes }), ABLE), headers).answer(2);
  async function finish() {
    const answer = retry();
    assert.deepEqual((await front.child.answer(options?.question ?? "q")).result, ACCEPT);
    front.child.send(textResult(call, "done"));
    assert.equal(textOf(await answer), "done");
  }
  return { call, requestState, retry, finish };
}

test("a retry continues the parked call, once", async (t) => {
  const front = await serveKeyed(t);
  const { retry, finish } = await park(front);
  await finish();
  assert.equal((await retry()).error.code, Code.invalidParams);
  assert.equal(front.child.received("tools/call").length, 1);
});

const HEARS_ALL = { progressToken: "second", "io.modelcontextprotocol/logLevel": "debug" };

/** What a retry with this `_meta` gets before its answer, when the child sent `meanwhile(call)` for the parked call. */
async function heardOnRetry(t, _meta, meanwhile, hasFinished) {
  const front = await serveKeyed(t);
  const original = request(1, ORIGINAL.method, { ...ORIGINAL.params, _meta: { ...HEARS_ALL, progressToken: "first" } });
  const { call, requestState } = await park(front, { original });
  for (const message of meanwhile(call)) front.child.send(message);
  if (hasFinished) front.child.send(textResult(call, "done"));
  front.child.send(request("read", "ping"));
  await front.child.answer("read");
  const retry = request(2, ORIGINAL.method, { ...ORIGINAL.params, inputResponses: { "input-1": ACCEPT }, requestState, _meta });
  const reply = postModern(front.url, modern(retry, ABLE), ALICE);
  if (!hasFinished) await front.child.answer("q").then(() => front.child.send(textResult(call, "done")));
  const { all } = await reply.done();
  assert.equal(textOf(all.at(-1)), "done");
  return all.slice(0, -1).map(({ params }) => params.data ?? `${params.progressToken} ${params.progress}`);
}

for (const hasFinished of [false, true]) {
  test(`the retry of a call that ${hasFinished ? "has finished" : "still runs"} gets what came meanwhile, as far as it asks`, async (t) => {
    const heard = (_meta) => heardOnRetry(t, _meta, (call) => [progress(call, 1), log("info", "soft"), log("error", "loud"), progress(call, 2)], hasFinished);
    assert.deepEqual(await heard(HEARS_ALL), ["second 1", "soft", "loud", "second 2"]);
    assert.deepEqual(await heard({ "io.modelcontextprotocol/logLevel": "error" }), ["loud"]);
    assert.deepEqual(await heard({}), []);
  });
}

test("a parked call keeps 64 KiB of notifications", async (t) => {
  const heard = await heardOnRetry(t, HEARS_ALL, () => [..."abcde"].map((letter) => log("info", letter.repeat(20_000))), true);
  assert.deepEqual(heard.map(([letter]) => letter), ["a", "b", "c"]);
});

test("each requestState is long and new", async (t) => {
  const front = await serveKeyed(t);
  const first = await park(front);
  await first.finish();
  const second = await park(front, { question: "q2" });
  assert.ok(first.requestState.length >= 22);
  assert.notEqual(second.requestState, first.requestState);
});

for (const [name, misuse] of Object.entries({
  "altered": ({ retry, requestState }) => retry({ requestState: `${requestState.slice(0, -1)}~` }),
  "used for another tool": ({ retry }) => retry({ name: "other" }),
  "used with other arguments": ({ retry }) => retry({ arguments: { amount: 1000 } }),
  "used for another method": ({ retry }) => retry({}, ALICE, "prompts/get"),
  "used by another caller": ({ retry }) => retry({}, { "x-api-key": "bob" }),
})) {
  test(`a requestState that is ${name} is refused, and the owner can still go on`, async (t) => {
    const front = await serveKeyed(t);
    const parked = await park(front);
    assert.equal((await misuse(parked)).error.code, Code.invalidParams);
    await parked.finish();
    assert.deepEqual([front.child.received("tools/call").length, front.child.received("prompts/get").length], [1, 0]);
  });
}

test("a parked call expires, and is cancelled at the child", async (t) => {
  const front = await serveKeyed(t, ["--park-timeout", "0.3"]);
  const { call, retry } = await park(front);
  assert.equal((await front.child.next("notifications/cancelled")).params.requestId, call.id);
  assert.equal((await retry()).error.code, Code.invalidParams);
  assert.equal(front.child.received("tools/call").length, 1);
});

test("a server request past --max-parked ends its call by name, and the parked call is unharmed", async (t) => {
  const front = await serveKeyed(t, ["--max-parked", "1"]);
  const { finish } = await park(front);
  const { reply, call } = await provoke(front, { original: callTool(1, "also-asks"), question: "q2" });
  assert.match((await reply.answer(1)).error.message, /--max-parked/);
  assert.equal((await front.child.next("notifications/cancelled")).params.requestId, call.id);
  await finish();
});

for (const [name, options] of Object.entries({
  "a client that did not declare elicitation": { capabilities: {} },
  "a method that cannot return input_required": { original: request(1, "completion/complete", {}) },
})) {
  test(`a server request for ${name} gets an error, and hangs nothing`, async (t) => {
    const front = await serveScripted(t, [], { script: ({ method }) => method === "completion/complete" });
    const { reply, call } = await provoke(front, options);
    assert.ok((await front.child.answer("q")).error);
    front.child.send(textResult(call, "without"));
    assert.notEqual((await reply.answer(1)).result?.resultType, "input_required");
  });
}

test("a long-parked call's further server request does not go to a call that is known not to ask", async (t) => {
  const front = await serveKeyed(t, ["--cancel-grace", "0", "--question-timeout", "0.2"]);
  const callAsBob = async () => {
    const reply = postModern(front.url, modern(callTool(1, "quiet"), ABLE), { "x-api-key": "bob" });
    return { reply, call: await front.child.take(({ params }) => params?.name === "quiet") };
  };
  const first = await callAsBob();
  front.child.send(textResult(first.call, "known"));
  await first.reply.answer(1);
  await park(front);
  const second = await callAsBob();
  front.child.send(elicit("further"));
  assert.equal((await front.child.answer("further")).error.code, Code.undeliverable);
  front.child.send(textResult(second.call, "undisturbed"));
  assert.equal(textOf(await second.reply.answer(1)), "undisturbed");
});
