// Servers that bend Streamable HTTP in ways that other clients put up with.
import assert from "node:assert/strict";
import { test } from "node:test";
import { listen } from "../support/bridge.ts";
import { Session } from "../support/http-client.ts";
import { callTool, Code, echo, failure, initialize, textOf, textResult, TOOLS_CHANGED } from "../support/messages.ts";
import { connected, connectScripted, Remote } from "../support/remote.ts";
import { stockAnswer } from "../support/stock-answers.ts";

for (const body of ["", "Accepted", '{"status":"accepted"}']) {
  test(`a call that gets 202 and ${JSON.stringify(body)} is answered on the GET stream`, async (t) => {
    const { remote, client } = await connected(t, [], { holdsGet: true });
    const stream = (await remote.next("GET")).stream();
    client.send(callTool(1, "later"));
    const call = (await remote.next("later")).reply(202, {}, body);
    await client.ask(echo(2, ""));
    stream.event(textResult(call.message, "by the stream"));
    assert.equal(textOf(await client.answer(1)), "by the stream");
    assert.equal(client.bridge.stderr, "");
  });
}

test("a call that got 202 fails once the server refuses the GET stream", async (t) => {
  const { remote, client } = await connected(t, [], { holdsGet: true, script: (x) => x.subject === "later" && x.reply(202) });
  client.send(callTool(1, "later"));
  await remote.next("later");
  await client.ask(echo(2, ""));
  (await remote.next("GET")).reply(405);
  assert.match((await client.answer(1)).error.message, /202/);
});

test("an error with no id fails no call from the GET stream, and only its own from a POST", async (t) => {
  const { remote, client } = await connected(t, [], { holdsGet: true });
  const orphan = failure(null, -32600, "whose?");
  client.send(callTool(1, "bystander"));
  const bystander = await remote.next("bystander");
  (await remote.next("GET")).stream().event(orphan).event(TOOLS_CHANGED);
  await client.next(TOOLS_CHANGED.method);
  client.send(callTool(2, "doomed"));
  (await remote.next("doomed")).stream().event([orphan, orphan]).event(orphan).event(TOOLS_CHANGED).end();
  assert.equal((await client.answer(2)).error.message, "whose?");
  await client.next(TOOLS_CHANGED.method);
  bystander.json(textResult(bystander.message, "unharmed"));
  assert.equal(textOf(await client.answer(1)), "unharmed");
  await client.bridge.logged(/names no call.*whose\?/);
});

test("an error in a call's plain reply is that call's, whatever its id", async (t) => {
  const { client } = await connected(t, [], { script: (x) => x.subject === "doomed" && x.json(failure("server-error", -32603, "its own words")) });
  assert.equal((await client.ask(callTool(1, "doomed"))).error.message, "its own words");
});

test("a server that turns numeric ids into strings is greeted and called", async (t) => {
  const script = (x) => (x.message?.id === undefined ? x.reply(x.message ? 202 : 405) : x.json({ ...stockAnswer(x.message, "legacy"), id: String(x.message.id) }));
  const { client } = await connectScripted(t, [], { script });
  assert.ok((await client.ask({ ...initialize(), id: 0 })).result);
  assert.equal(textOf(await client.ask(echo(1, "typed"))), "typed");
});

test("a session id that comes only with a later reply is used", async (t) => {
  const script = (x) => (x.message?.id === undefined ? x.reply(x.message ? 202 : 405) : x.json(stockAnswer(x.message, "legacy"), 200, x.subject === "echo" ? { "mcp-session-id": "late" } : {}));
  const { remote, client } = await connected(t, [], { script });
  for (const id of [1, 2]) await client.ask(echo(id, ""));
  assert.deepEqual(remote.received("echo").map((x) => x.headers["mcp-session-id"]), [undefined, "late"]);
});

test("an Accept of the user's own gains the types that MCP needs", async (t) => {
  const { remote } = await connected(t, ["--header", "Accept: application/vnd.acme, application/json"]);
  assert.equal(remote.all[0].headers.accept, "application/vnd.acme, application/json, text/event-stream");
});

/** A server with no login, which refuses a session that it does not know with `status`. */
async function startForgetful(t, status, body) {
  const isUnknown = (x) => x.headers["mcp-session-id"] && !remote.sessions.has(x.headers["mcp-session-id"]);
  const remote = await Remote.start(t, { script: (x) => (x.request.url === "/mcp" ? isUnknown(x) && x.reply(status, {}, body) : x.reply(404)) });
  return remote;
}

for (const [status, body] of [[401, "Unauthorized: Session not found"], [401, "Unauthorized"], [410, "This session has expired"]]) {
  for (const flags of [[], ["--cors"]]) {
    test(`${status} ${body} for a lost session leads to a new one ${flags}`, async (t) => {
      const remote = await startForgetful(t, status, body);
      const session = await Session.open((await listen(t, ["connect", remote.url, ...flags])).url);
      await session.ask(echo(1, ""));
      remote.sessions.clear();
      assert.equal(textOf(await session.ask(echo(2, "anew"))), "anew");
      assert.deepEqual(remote.received("echo").map((x) => x.headers["mcp-session-id"]), ["session-1", "session-1", "session-2"]);
    });
  }
}

test("a key that is revoked in mid-session is reported as such", async (t) => {
  let isRevoked = false;
  const { client } = await connected(t, ["--auth", "Bearer revoked"], { script: (x) => isRevoked && x.reply(401) });
  await client.ask(echo(1, ""));
  isRevoked = true;
  assert.equal((await client.ask(echo(2, ""))).error.code, Code.unauthorized);
});

test("--ping-interval pings in the session, and the client hears nothing of it", async (t) => {
  const { remote, client } = await connected(t, ["--keep-alive", "--ping-interval", "50ms"]);
  const pings = [await remote.next("ping"), await remote.next("ping")];
  assert.deepEqual(pings.map((x) => x.headers["mcp-session-id"]), ["session-1", "session-1"]);
  await client.ask(echo(1, ""));
  assert.deepEqual(client.all.map(({ id }) => id), ["init", 1]);
});

test("a ping that finds the session lost starts another", async (t) => {
  const { remote } = await connected(t, ["--ping-interval", "50ms"]);
  await remote.next("ping");
  remote.sessions.clear();
  await remote.take((x) => x.subject === "ping" && x.headers["mcp-session-id"] === "session-2");
});

test("a line of another protocol is refused with the flag that carries it", async (t) => {
  const { client } = await connectScripted(t);
  client.send('{"type":"input","text":"Hello"}');
  assert.match((await client.answer(null)).error.message, /--transport ndjson/);
  await client.bridge.logged(/--transport ndjson/);
});
