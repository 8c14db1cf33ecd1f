import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd } from "../support/bridge.ts";
import { RUNTIMES, SECRET } from "../support/edge.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { callTool, Code, echo, initialize, INITIALIZED, META, modern, request, sample, success, textOf, TOOLS_CHANGED } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { until } from "../support/wait.ts";

const NEW_SECRET = "the next sealing key and as long as the first";

const edge = (t, remote, variables = {}, runtime = "wasmtime") => RUNTIMES[runtime](t, { TARGET_URL: remote.url, MCP_BRIDGE_SECRET: SECRET, ...variables });
const at = ({ url }, session) => new Session(url, session.headers);
const statusOf = async (session) => (await session.send(echo(1, "a")).done()).status;

test("a session moves between runtimes, and so do the answers to its server requests", async (t) => {
  const remote = await Remote.start(t, { holdsGet: true });
  const [first, second, third] = await Promise.all(Object.keys(RUNTIMES).map((runtime) => edge(t, remote, {}, runtime)));
  const session = await Session.open(first.url, { capabilities: { sampling: {} } });
  assert.equal(remote.received("notifications/initialized").length, 1, "the server has it before the client is told");
  assert.doesNotMatch(Buffer.from(session.headers["mcp-session-id"].slice(3), "base64url").toString("latin1"), /session-1/);

  const asking = at(second, session).send(callTool("mcp-bridge-1", "asks"));
  const call = (await remote.next("asks")).stream().event(sample("q"));
  assert.equal(call.message.id, "mcp-bridge-1", "a cancellation from another replica must fit");
  await at(third, session).send(success((await asking.next("sampling/createMessage")).id, { model: "mine" })).done();
  assert.equal(remote.all.at(-1).message.id, "q");

  const stream = at(third, session).stream();
  (await remote.next("GET")).stream().event(TOOLS_CHANGED);
  await stream.next(TOOLS_CHANGED.method);
  assert.equal((await at(second, session).end()).status, 200);
  assert.deepEqual(remote.all.map(({ subject }) => subject), ["initialize", "notifications/initialized", "asks", "POST", "GET", "DELETE"]);
  assert.ok(remote.all.slice(1).every(({ headers }) => headers["mcp-session-id"] === "session-1"));
});

test("an id opens only unchanged, under its key, for its server", async (t) => {
  const [remote, other] = [await Remote.start(t), await Remote.start(t)];
  const old = await edge(t, remote);
  const rotating = await edge(t, remote, { MCP_BRIDGE_SECRET: `${NEW_SECRET}, ${SECRET}` });
  const rotated = await edge(t, remote, { MCP_BRIDGE_SECRET: NEW_SECRET });
  const [before, during] = [await Session.open(old.url), await Session.open(rotating.url)];
  const tries = [at(rotating, before), at(rotated, during), at(rotated, before), at(old, during), at(await edge(t, other), before)];
  assert.deepEqual(await Promise.all(tries.map(statusOf)), [200, 200, 404, 404, 404]);

  const id = before.headers["mcp-session-id"];
  const changed = [3, 40, id.length - 2].map((index) => id.slice(0, index) + (id[index] === "A" ? "B" : "A") + id.slice(index + 1));
  const seen = remote.all.length;
  for (const forged of [...changed, id.slice(0, 20), "v1.", "session-1"]) {
    assert.equal(await statusOf(new Session(old.url, { "mcp-session-id": forged })), 404, forged);
  }
  assert.deepEqual([remote.all.length, other.all.length], [seen, 0]);
});

test("an id expires", async (t) => {
  const { url } = await edge(t, await Remote.start(t), { MCP_BRIDGE_SESSION_TIMEOUT: "2s" });
  const session = await Session.open(url);
  assert.equal(await statusOf(session), 200);
  await until(async () => (await statusOf(session)) === 404, "the session to expire");
});

test("what the server refuses, the client hears", async (t) => {
  const remote = await Remote.start(t);
  const { url, origin } = await edge(t, remote, { MCP_BRIDGE_RETRY_FOR: "0" });
  const session = await Session.open(url);
  assert.equal((await session.stream().done()).status, 405);
  assert.equal((await new Reply(`${origin}/sse`).done()).status, 404);
  remote.sessions.clear();
  assert.deepEqual([await statusOf(session), (await session.send(INITIALIZED).done()).status], [404, 404]);
  assert.equal(remote.received("initialize").length, 1);
  remote.stop();
  assert.deepEqual([(await session.send(INITIALIZED).done()).status, (await session.stream().done()).status], [502, 502]);
});

test("a legacy client of a modern server is offered nothing that needs memory", async (t) => {
  const remote = await Remote.start(t, { era: "modern" });
  const { url } = await edge(t, remote);
  const { capabilities } = (await post(url, initialize()).answer("init")).result;
  assert.deepEqual(capabilities, { tools: { listChanged: true }, prompts: { listChanged: true }, resources: { listChanged: true } });
  const session = await Session.open(url, { capabilities: { sampling: {}, roots: {}, experimental: { a: {} } } });
  for (const setting of [request(1, "logging/setLevel", { level: "debug" }), request(2, "resources/subscribe", { uri: "a://b" })]) {
    assert.equal((await session.ask(setting)).error.code, Code.methodNotFound);
  }

  const asking = session.ask(callTool(3, "asks"));
  const call = await remote.next("asks");
  assert.deepEqual(call.message.params._meta[`${META}clientCapabilities`], { experimental: { a: {} } });
  assert.equal(call.message.params._meta[`${META}clientInfo`].name, "test-client");
  call.json(success(call.message.id, { resultType: "input_required", inputRequests: { a: { method: "roots/list" } } }));
  assert.match((await asking).error.message, /on the edge/);
});

test("a modern client needs no secret, and its legacy server is told of no way to ask", async (t) => {
  const remote = await Remote.start(t);
  const { url } = await edge(t, remote, { MCP_BRIDGE_SECRET: "" });
  const reply = postModern(url, modern(callTool(1, "asks"), { sampling: {}, experimental: {} }));
  (await remote.next("asks")).stream().event(sample("q"));
  assert.deepEqual(remote.received("initialize")[0].message.params.capabilities, { experimental: {} });
  assert.match((await remote.take(({ message }) => message?.id === "q")).message.error.message, /on the edge/);
  assert.deepEqual([reply.all, remote.received("GET")], [[], []]);
});

test("a pinned modern server gets the call alone, and mirrored headers are checked", async (t) => {
  const remote = await Remote.start(t, { era: "modern" });
  const { url } = await edge(t, remote, { MCP_BRIDGE_SERVER_ERA: "Modern" });
  assert.equal(textOf(await postModern(url, modern(echo(1, "a"))).answer(1)), "a");
  assert.equal(remote.all.length, 1);
  const regional = modern(callTool(2, "echo", { text: "b", region: "north" }));
  assert.equal((await postModern(url, regional, { "mcp-param-region": "south" }).answer(2)).error.code, Code.headerMismatch);
  await postModern(url, regional, { "mcp-param-region": "north" }).answer(2);
  assert.equal(remote.all.at(-1).headers["mcp-param-region"], "north");
});

test("our host refuses at the start what the edge would not do", async (t) => {
  const { url } = await Remote.start(t);
  const refusals = [
    [["--latency", "1"], {}, /--latency/],
    [[], { MCP_BRIDGE_DENY_TOOLS: "a" }, /MCP_BRIDGE_DENY_TOOLS/],
    [[], { MCP_BRIDGE_SECRET: "short" }, /MCP_BRIDGE_SECRET/],
    [["--host", "0.0.0.0"], { AUTH: "Bearer a" }, /--no-auth/],
    [[], { BEARER_TOKEN: "a" }, /--no-auth/],
  ];
  for (const [flags, env, reason] of refusals) {
    const { code, stderr } = await runToEnd(t, ["edge", "--port", "0", ...flags], { env: { TARGET_URL: url, ...env } });
    assert.equal(code, 2, stderr);
    assert.match(stderr, reason);
  }
});
