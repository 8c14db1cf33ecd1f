import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { BAD_MESSAGES, bulkText, OVER_THE_LIMIT, OVERSIZED, SMALL_LIMITS } from "../support/bad-messages.ts";
import { callTool, cancel, Code, echo, failure, textOf, textResult } from "../support/messages.ts";
import { connected } from "../support/remote.ts";

for (const { name, payload, ids, codes, cause } of [
  ...BAD_MESSAGES,
  { name: "a message over the limit", payload: OVERSIZED, ids: [9], codes: [Code.tooLarge], cause: /--max-message/ },
]) {
  test(`${name} on stdin costs only itself`, async (t) => {
    const { remote, client } = await connected(t, SMALL_LIMITS);
    client.send(payload);
    assert.equal(textOf(await client.ask(echo(1, "next"))), "next");
    const { id = null, error } = await client.take((message) => message.error);
    assert.ok(ids.includes(id) && codes.includes(error.code), client.lines.join("\n"));
    assert.match(error.message, cause);
    assert.deepEqual([client.lines.length, remote.received("bad")], [3, []]);
  });
}

const HTML = { "content-type": "text/html" };
const huge = (x) => JSON.stringify(textResult(x.message, OVER_THE_LIMIT));

for (const [name, reply, code, cause] of [
  ["an HTML error page", (x) => x.reply(502, HTML, "<html>\n<h1>Bad Gateway</h1></html>"), Code.badReply, /502/],
  ["an HTML page with status 200", (x) => x.reply(200, HTML, "<html>Sign in</html>"), Code.badReply, /html/i],
  ["malformed JSON", (x) => x.json('{"jsonrpc":'), Code.badReply, /JSON/],
  ["invalid UTF-8", (x) => x.json(Buffer.from(JSON.stringify(textResult(x.message, "\xff")), "latin1")), Code.badReply, /UTF-8/i],
  ["an empty body", (x) => x.json(""), Code.lost, /before its answer/],
  ["a 202 for a request", (x) => x.reply(202), Code.lost, /202/],
  ["an answer to something else", (x) => x.json(textResult({ id: "other" }, "")), Code.lost, /before its answer/],
  ["broken gzip", (x) => x.json("not gzip", 200, { "content-encoding": "gzip" })],
  ["a stream that ends in mid-event", (x) => x.stream().write(`data: ${JSON.stringify(textResult(x.message, ""))}\n`).end(), Code.lost, /stream|ended/i],
  ["JSON over the limit", (x) => x.json(huge(x)), Code.tooLarge, /--max-message/],
  ["an event over the limit", (x) => x.stream().event(huge(x)), Code.tooLarge, /--max-message/],
  ["gzip that swells past the limit", (x) => x.json(gzipSync(huge(x)), 200, { "content-encoding": "gzip" }), Code.tooLarge],
  ["a 401", (x) => x.reply(401), Code.unauthorized, /401/],
  ["a 403", (x) => x.reply(403), Code.unauthorized, /403/],
  ["a 422", (x) => x.reply(422, {}, "no"), Code.refused, /422/],
  ["the server's own error under a 400", (x) => x.json(failure(x.message.id, -32602, "its own words"), 400), -32602, /its own words/],
]) {
  test(`${name} from the server fails that call alone`, async (t) => {
    const { remote, client } = await connected(t, SMALL_LIMITS, { script: (x) => x.subject === "doomed" && reply(x) });
    client.send(callTool(1, "bystander"));
    const bystander = await remote.next("bystander");
    const { error } = await client.ask(callTool("mine", "doomed"));
    assert.match(error.message, cause ?? /./);
    if (code) assert.equal(error.code, code, error.message);
    bystander.json(textResult(bystander.message, "unharmed"));
    assert.equal(textOf(await client.answer(1)), "unharmed");
    assert.deepEqual(client.all.map(({ id }) => id), ["init", "mine", 1]);
  });
}

test("a bad event and a second answer on a stream reach no client", async (t) => {
  const { remote, client } = await connected(t);
  client.send(callTool(1, "work"));
  const call = await remote.next("work");
  call.stream().event("not JSON").event(textResult(call.message, "first")).event(textResult(call.message, "second")).end();
  assert.equal(textOf(await client.answer(1)), "first");
  await client.ask(echo(2, ""));
  assert.deepEqual(client.all.map(({ id }) => id), ["init", 1, 2]);
});

test("a call past --max-in-flight waits for room, and holds up no cancellation", async (t) => {
  const { remote, client } = await connected(t, ["--max-in-flight", "1"]);
  client.send(callTool(1, "work"));
  await remote.next("work");
  client.send(echo(2, "withdrawn"));
  // The bridge answers this line itself, so by then it has dealt with the call before it.
  client.send("not JSON");
  await client.answer(null);
  for (const message of [cancel(2), echo(3, "room"), cancel(1)]) client.send(message);
  assert.equal(textOf(await client.answer(3)), "room");
  // Had call 2 been sent, the server would have it, or its cancellation.
  await remote.take((x) => x.message?.params?.requestId === 1, "the cancellation of call 1");
  assert.deepEqual(remote.received("echo").map((x) => x.message.id), [3]);
  assert.equal(remote.received("notifications/cancelled").length, 1);
});

for (const [form, reply] of Object.entries({ JSON: (x, answer) => x.json(answer), SSE: (x, answer) => x.stream().event(answer).end() })) {
  test(`an 8 MB argument and a 16 MB result in ${form} pass intact`, async (t) => {
    const { remote, client } = await connected(t);
    const [argument, result] = [bulkText(8), bulkText(16)];
    client.send(callTool(1, "work", { argument }));
    const call = await remote.next("work");
    assert.ok(call.message.params.arguments.argument === argument, "the argument changed");
    reply(call, textResult(call.message, result));
    assert.ok(textOf(await client.answer(1)) === result, "the result changed");
  });
}
