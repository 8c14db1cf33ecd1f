import assert from "node:assert/strict";
import { test } from "node:test";
import { callTool, callWithProgress, Code, echo, initialize, progress, request, textOf, textResult, TOOLS_CHANGED } from "../support/messages.ts";
import { connected, connectScripted } from "../support/remote.ts";
import { until } from "../support/wait.ts";

const resumption = (remote, id) => remote.take((x) => x.headers["last-event-id"] === id, `a resumption from ${id}`);

/** A script that does `act` to the first request about `subject` alone. */
function firstTime(subject, act) {
  let done = false;
  return (x) => x.subject === subject && !done && (done = true) && act(x);
}

for (const how of ["end", "drop"]) {
  test(`a call's stream resumes after its ${how}, from the last whole event, once retry has passed`, async (t) => {
    const { remote, client } = await connected(t, [], { holdsGet: true });
    client.send(callWithProgress(1, "work", "token"));
    const call = await remote.next("work");
    const brokenAt = performance.now();
    call.stream().write("retry: 400\n").event(progress(call.message, 1), "e1").write('id: e2\ndata: {"jsonrpc"')[how]();
    const resumed = await resumption(remote, "e1");
    assert.ok(resumed.arrivedAt - brokenAt >= 395, "retry was not honoured");
    assert.deepEqual([resumed.subject, resumed.headers["mcp-session-id"]], ["GET", "session-1"]);
    resumed.stream().event(textResult(call.message, "done"), "e2").end();
    assert.equal(textOf(await client.answer(1)), "done");
    assert.equal(remote.received("work").length, 1);
  });
}

test("the GET stream resumes", async (t) => {
  const { remote, client } = await connected(t, [], { holdsGet: true });
  (await remote.next("GET")).stream().write("retry: 10\n").event("", "g1").drop();
  (await resumption(remote, "g1")).stream().event(TOOLS_CHANGED);
  await client.next(TOOLS_CHANGED.method);
});

test("an expired session is opened again, once, without the client noticing", async (t) => {
  const { remote, client } = await connected(t);
  await remote.next("GET");
  remote.sessions.clear();
  const answers = await Promise.all(["a", "b", "c"].map((text) => client.ask(echo(text, text))));
  assert.deepEqual(answers.map(textOf), ["a", "b", "c"]);
  const [first, second, ...more] = remote.received("initialize");
  assert.deepEqual([second.message.params, second.headers["mcp-session-id"], more], [first.message.params, undefined, []]);
  await remote.take((x) => x.subject === "notifications/initialized" && x.headers["mcp-session-id"] === "session-2");
  assert.equal(client.lines.length, 4);
});

test("a new session gets the subscriptions, the log level and the GET stream back", async (t) => {
  const { remote, client } = await connected(t, [], { holdsGet: true });
  const stream = (await remote.next("GET")).stream();
  await client.ask(request(1, "resources/subscribe", { uri: "test://a" }));
  await client.ask(request(2, "logging/setLevel", { level: "error" }));
  remote.sessions.clear();
  stream.end();
  await client.ask(echo(3, ""));
  for (const subject of ["resources/subscribe", "logging/setLevel", "GET"]) {
    await remote.take((x) => x.subject === subject && x.headers["mcp-session-id"] === "session-2", `${subject} in the new session`);
  }
});

test("a call made while the server restarts goes through", async (t) => {
  const { remote, client } = await connected(t, ["--retry-for", "30", "--log-level", "debug"]);
  await remote.next("GET");
  // Only a request's first wait is shorter than 100 ms.
  const firstFailures = () => client.bridge.stderr.match(/trying again in \d\d ms/g)?.length ?? 0;
  remote.stop();
  // A ping is safe to repeat, whereas a call written to the dying connection would not be.
  for (const message of [request(1, "ping"), echo(2, "patient")]) {
    const before = firstFailures();
    client.send(message);
    await until(() => firstFailures() > before, `${message.method} to fail once`);
  }
  await remote.listen();
  assert.deepEqual((await client.answer(1)).result, {});
  assert.equal(textOf(await client.answer(2)), "patient");
});

for (const [form, retryAfter] of Object.entries({ seconds: () => "1", "a date": () => new Date(Date.now() + 2000).toUTCString() })) {
  test(`a 429 waits for Retry-After in ${form}`, async (t) => {
    const { remote, client } = await connected(t, [], { script: firstTime("echo", (x) => x.reply(429, { "retry-after": retryAfter() })) });
    assert.equal(textOf(await client.ask(echo(1, "later"))), "later");
    const [refused, accepted] = remote.received("echo");
    assert.ok(accepted.arrivedAt - refused.arrivedAt >= 990, "Retry-After was not honoured");
  });
}

test("retries back off, and end at --retry-for", async (t) => {
  const { remote, client } = await connected(t, ["--retry-for", "1.5"], { script: (x) => x.subject === "echo" && x.reply(429) });
  assert.match((await client.ask(echo(1, ""))).error.message, /429/);
  const attempts = remote.received("echo").length;
  assert.ok(attempts > 1 && attempts < 15, `${attempts} attempts`);
});

const MISHAPS = {
  "a reset": [(x) => x.reset(), Code.lost],
  "a stream that ends with no event id": [(x) => x.stream().end(), Code.lost],
  "a body cut short": [(x) => x.stream({ "content-type": "application/json", "content-length": 99 }).write("{").drop(), Code.lost],
  "a 502": [(x) => x.reply(502), Code.badReply],
};
for (const [name, [act, code]] of Object.entries(MISHAPS)) {
  test(`after ${name}, a tool call fails and is not repeated`, async (t) => {
    const { remote, client } = await connected(t, [], { script: firstTime("echo", act) });
    assert.equal((await client.ask(echo(1, "once"))).error?.code, code);
    assert.equal(textOf(await client.ask(echo(2, "next"))), "next");
    assert.deepEqual(remote.received("echo").map((x) => x.message.params.arguments.text), ["once", "next"]);
  });
}

for (const method of ["tools/list", "ping"]) {
  test(`after a reset, ${method} is repeated`, async (t) => {
    const { client } = await connected(t, [], { script: firstTime(method, (x) => x.reset()) });
    assert.ok((await client.ask(request(1, method))).result);
  });
}

test("after a 404 on resumption, a tool call fails and is not repeated", async (t) => {
  const { remote, client } = await connected(t);
  client.send(callTool(1, "work"));
  const call = await remote.next("work");
  remote.sessions.clear();
  call.stream().write("retry: 10\n").event("", "e1").end();
  assert.equal((await client.answer(1)).error.code, Code.lost);
  assert.equal(textOf(await client.ask(echo(2, "next"))), "next");
  assert.equal(remote.received("work").length, 1);
});

test("--on-error retry outlives a dead server", async (t) => {
  const { remote, client } = await connectScripted(t, ["--on-error", "retry", "--retry-for", "0.2"]);
  remote.stop();
  const { error } = await client.ask(initialize());
  assert.equal(error.code, Code.unreachable);
  assert.match(error.message, /refused/i);
  await remote.listen();
  await client.handshake();
  assert.equal(textOf(await client.ask(echo(1, "back"))), "back");
});

test("--on-error exit answers, then exits non-zero", async (t) => {
  const { remote, client } = await connectScripted(t, ["--on-error", "exit"]);
  remote.stop();
  assert.equal((await client.ask(initialize())).error.code, Code.unreachable);
  assert.equal((await client.bridge.exited()).code, 1);
});

test("a connection that the server closed while idle fails no call", async (t) => {
  const { remote, client } = await connected(t);
  await remote.next("GET");
  await client.ask(echo(1, ""));
  for (const socket of remote.connections) socket.end();
  await until(() => remote.connections.every((socket) => socket.closed), "the bridge to close its ends");
  assert.equal(textOf(await client.ask(echo(2, "fresh"))), "fresh");
});

test("a 404 that is the server's own answer to a call does not repeat it", async (t) => {
  const { remote, client } = await connected(t);
  client.send(callTool(1, "work"));
  (await remote.next("work")).json({ jsonrpc: "2.0", id: 1, error: { code: -32002, message: "no such file" } }, 404);
  assert.equal((await client.answer(1)).error.code, -32002);
  assert.deepEqual([remote.received("work").length, remote.received("initialize").length], [1, 1]);
});

test("a 303 that cannot be followed says that the call may have run", async (t) => {
  const { remote, client } = await connected(t);
  client.send(callTool(1, "work"));
  (await remote.next("work")).reply(303, { location: remote.url.replace("http:", "https:") });
  assert.equal((await client.answer(1)).error.code, Code.lost);
});
