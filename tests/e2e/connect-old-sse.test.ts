import assert from "node:assert/strict";
import { test } from "node:test";
import { callTool, Code, echo, failure, initialize, modern, textOf, textResult } from "../support/messages.ts";
import { connected, connectScripted, oldServer, Remote } from "../support/remote.ts";

for (const refusal of [200, 202, 400, 404, 405, 406, 415, 501]) {
  test(`a ${refusal} for initialize falls back to HTTP+SSE`, async (t) => {
    const { client } = await connected(t, [], oldServer(refusal));
    assert.equal(textOf(await client.ask(echo(1, "old"))), "old");
  });
}

for (const transport of ["sse-only", "sse-first"]) {
  test(`--transport ${transport} opens with the GET`, async (t) => {
    const { remote, client } = await connected(t, ["--transport", transport], oldServer());
    assert.equal(textOf(await client.ask(echo(1, "old"))), "old");
    assert.equal(remote.all[0].subject, "GET");
  });
}

test("--transport sse-first falls back to Streamable HTTP", async (t) => {
  const { client } = await connected(t, ["--transport", "sse-first"]);
  assert.equal(textOf(await client.ask(echo(1, "new"))), "new");
});

test("--transport http-only does not fall back", async (t) => {
  const { remote, client } = await connectScripted(t, ["--transport", "http-only"], oldServer());
  assert.equal((await client.ask(initialize())).error.code, Code.refused);
  assert.deepEqual(remote.received("GET"), []);
});

test("an endpoint on another origin is refused", async (t) => {
  const other = await Remote.start(t);
  const { client } = await connectScripted(t, ["--auth", "Bearer secret"], oldServer(405, other.url));
  assert.match((await client.ask(initialize())).error.message, /origin/i);
  assert.equal(other.connections.length, 0);
});

test("a lost stream fails the calls in flight, and the next call opens another", async (t) => {
  const { remote, client } = await connected(t, [], oldServer());
  client.send(callTool(1, "work"));
  await remote.next("work");
  (await remote.next("GET")).drop();
  assert.equal((await client.answer(1)).error.code, Code.lost);
  assert.equal(textOf(await client.ask(echo(2, "again"))), "again");
  assert.equal(remote.received("work").length, 1);
});

test("a modern client finds a server that opens its stream for a POST too", async (t) => {
  const { client } = await connectScripted(t, [], oldServer(200));
  assert.equal(textOf(await client.ask(modern(echo(1, "old")))), "old");
});

test("under http-only, a stream that is opened for a POST gives an error with the flag to use", async (t) => {
  const { client } = await connectScripted(t, ["--transport", "http-only"], oldServer(200));
  assert.match((await client.ask(initialize())).error.message, /--transport sse-only/);
});

test("an error with no id on the stream fails no call", async (t) => {
  const { remote, client } = await connected(t, [], oldServer());
  client.send(callTool(1, "work"));
  const call = await remote.next("work");
  (await remote.next("GET")).event(failure(null, -32600, "whose?")).event(textResult(call.message, "unharmed"));
  assert.equal(textOf(await client.answer(1)), "unharmed");
});

test("--ping-interval pings by the endpoint", async (t) => {
  const { remote } = await connected(t, ["--ping-interval", "50ms"], oldServer());
  assert.equal((await remote.next("ping")).request.url, "/messages?session=1");
});
