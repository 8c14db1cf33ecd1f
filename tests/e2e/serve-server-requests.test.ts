import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { Children, serveScripted } from "../support/children.ts";
import { post, Session } from "../support/http-client.ts";
import { callTool, cancel, Code, echo, elicit, initialize, request, sample, success, textOf, textResult } from "../support/messages.ts";

const ABLE = { sampling: {}, elicitation: {} };
const ACCEPT = { action: "accept", content: {} };
const questionsOf = (session) => session.all.filter(({ id, method }) => method && id !== undefined);

async function twoClients(t, flags) {
  const served = await serveScripted(t, flags);
  return { ...served, alice: await Session.listening(served.url, ABLE), bob: await Session.listening(served.url, ABLE) };
}

function startCall(session, child, tool) {
  session.send(callTool(1, tool));
  return child.call(tool);
}

for (const question of [elicit("q"), sample("q")]) {
  test(`${question.method} goes to the only caller, who alone can answer it`, async (t) => {
    const { child, alice, bob } = await twoClients(t);
    await startCall(alice, child, "work");
    child.send(question);
    const { id, params } = await alice.next(question.method);
    assert.deepEqual(params, question.params);
    await bob.send(success(id, { from: "bob" })).done();
    await alice.send(success(id, { from: "alice" })).done();
    assert.deepEqual((await child.answer("q")).result, { from: "alice" });
    assert.deepEqual(bob.all, []);
  });

  test(`${question.method} does not reach a client that did not declare it`, async (t) => {
    const { url, child, alice } = await twoClients(t);
    const unable = await Session.listening(url);
    await startCall(unable, child, "work");
    child.send(question);
    assert.ok((await child.answer("q")).error);
    assert.deepEqual([unable.all, alice.all], [[], []]);
  });
}

test("a server request with two possible owners waits until one is left", async (t) => {
  const { child, alice, bob } = await twoClients(t);
  await startCall(alice, child, "asks");
  const bobs = await startCall(bob, child, "other");
  child.send(elicit("q"));
  await child.flush();
  child.send(textResult(bobs, ""));
  await alice.next("elicitation/create");
  await bob.answer(1);
  assert.deepEqual(questionsOf(bob), []);
});

test("a server request that keeps two possible owners fails, and names --isolate session", async (t) => {
  const { child, alice, bob } = await twoClients(t, ["--question-timeout", "0.2"]);
  await startCall(alice, child, "asks");
  await startCall(bob, child, "other");
  child.send(elicit("q"));
  const { error } = await child.answer("q");
  assert.equal(error.code, Code.undeliverable);
  assert.match(error.message, /--isolate session/);
  assert.deepEqual([alice.all, bob.all], [[], []]);
});

for (const [name, flags, delivered] of [
  ["stays a possible owner", ["--cancel-grace", "60", "--question-timeout", "0.2"], false],
  ["is no owner once --cancel-grace has passed", ["--cancel-grace", "0.2", "--question-timeout", "60"], true],
]) {
  test(`a cancelled call ${name}`, async (t) => {
    const { child, alice, bob } = await twoClients(t, flags);
    await startCall(alice, child, "cancelled");
    await alice.send(cancel(1)).done();
    await startCall(bob, child, "other");
    child.send(elicit("q"));
    await (delivered ? bob.next("elicitation/create") : child.answer("q"));
    assert.deepEqual([questionsOf(alice).length, questionsOf(bob).length], [0, Number(delivered)]);
  });
}

test("calls to a tool that was seen to ask take turns", async (t) => {
  const { child, alice, bob } = await twoClients(t);
  const alices = await startCall(alice, child, "asks");
  child.send(elicit("q1"));
  const { id } = await alice.next("elicitation/create");
  await bob.send(callTool(1, "asks")).opened();
  await alice.send(success(id, ACCEPT)).done();
  await child.answer("q1");
  assert.equal(child.received("tools/call").length, 1);
  child.send(textResult(alices, ""));
  await child.call("asks");
  child.send(elicit("q2"));
  await bob.next("elicitation/create");
  assert.equal(questionsOf(alice).length, 1);
});

test("the wait for a turn ends at --turn-timeout", async (t) => {
  const { child, alice, bob } = await twoClients(t, ["--turn-timeout", "0.2"]);
  await startCall(alice, child, "asks");
  child.send(elicit("q"));
  await alice.next("elicitation/create");
  assert.match((await bob.ask(callTool(1, "asks"))).error.message, /--isolate session/);
});

test("a client that leaves with a server request open does not leave the child waiting", async (t) => {
  const { child, alice } = await twoClients(t);
  const call = await startCall(alice, child, "asks");
  child.send(elicit("q"));
  await alice.next("elicitation/create");
  await alice.end();
  assert.ok((await child.answer("q")).error);
  assert.equal((await child.next("notifications/cancelled")).params.requestId, call.id);
});

test("a server request that the child withdraws is withdrawn from its client", async (t) => {
  const { child, alice } = await twoClients(t);
  await startCall(alice, child, "asks");
  child.send(elicit("q"));
  const { id } = await alice.next("elicitation/create");
  child.send(cancel("q"));
  assert.equal((await alice.next("notifications/cancelled")).params.requestId, id);
});

async function serveIsolated(t, flags = []) {
  const children = await Children.prepare(t);
  const { url } = await serve(t, ["--isolate", "session", ...flags, "--", ...children.command]);
  async function open(name) {
    const capabilities = { roots: {}, experimental: { [name]: {} } };
    const session = await Session.listening(url, capabilities);
    const child = await children.take((candidate) => candidate.received("initialize")[0]?.params.capabilities.experimental?.[name]);
    assert.deepEqual(child.received("initialize")[0].params, initialize(capabilities).params);
    return { session, child };
  }
  return { url, open };
}

test("--isolate session gives each session a child with its own initialize and roots", async (t) => {
  const { open } = await serveIsolated(t);
  for (const [name, { session, child }] of Object.entries({ alice: await open("alice"), bob: await open("bob") })) {
    const roots = [{ uri: `file:///${name}` }];
    child.send(request("q", "roots/list"));
    session.send(success((await session.next("roots/list")).id, { roots }));
    assert.deepEqual((await child.answer("q")).result, { roots });
    assert.equal(questionsOf(session).length, 1);
  }
});

test("an isolated child ends with its session, which makes room under --max-sessions", async (t) => {
  const { url, open } = await serveIsolated(t, ["--max-sessions", "2"]);
  const [alice, bob] = [await open("alice"), await open("bob")];
  assert.equal((await post(url, initialize()).done()).status, 503);
  await alice.session.end();
  await alice.child.gone();
  await open("carol");
  assert.equal(textOf(await bob.session.ask(echo(1, "still here"))), "still here");
});

test("an isolated child's crash touches no other session", async (t) => {
  const { open } = await serveIsolated(t);
  const [alice, bob] = [await open("alice"), await open("bob")];
  await startCall(alice.session, alice.child, "work");
  const bobs = await startCall(bob.session, bob.child, "work");
  alice.child.exit(3);
  assert.equal((await alice.session.answer(1)).error.code, Code.lost);
  bob.child.send(textResult(bobs, "unharmed"));
  assert.equal(textOf(await bob.session.answer(1)), "unharmed");
  assert.equal(textOf(await alice.session.ask(echo(2, "restarted"))), "restarted");
});
