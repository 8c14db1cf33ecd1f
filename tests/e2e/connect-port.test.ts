import assert from "node:assert/strict";
import { test } from "node:test";
import { listen, runToEnd } from "../support/bridge.ts";
import { post, Session } from "../support/http-client.ts";
import { callTool, Code, echo, initialize, sample, success, textOf, TOOLS_CHANGED } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";

async function localProxy(t, flags = [], options = {}) {
  const remote = await Remote.start(t, options);
  return { remote, ...(await listen(t, ["connect", remote.url, ...flags])) };
}

const sessionOf = (exchange) => exchange.headers["mcp-session-id"];

test("each local session has a remote session, which ends with it", async (t) => {
  const { remote, url } = await localProxy(t);
  const [alice, bob] = [await Session.open(url), await Session.open(url)];
  assert.equal(textOf(await alice.ask(echo(1, "alice"))), "alice");
  assert.equal(textOf(await bob.ask(echo(1, "bob"))), "bob");
  const [alices, bobs] = remote.received("echo").map(sessionOf);
  assert.notEqual(alices, bobs);
  await bob.end();
  assert.equal(sessionOf(await remote.next("DELETE")), bobs);
  assert.equal(textOf(await alice.ask(echo(2, "still"))), "still");
});

test("a remote session's notifications and server requests reach its own client", async (t) => {
  const { remote, url } = await localProxy(t, [], { holdsGet: true });
  const [alice, bob] = [await Session.listening(url, { sampling: {} }), await Session.listening(url, { sampling: {} })];
  bob.send(callTool(1, "other"));
  alice.send(callTool(1, "asks"));
  await remote.next("other");
  const call = (await remote.next("asks")).stream().event(sample("q"));
  alice.send(success((await alice.next("sampling/createMessage")).id, { model: "mine" }));
  assert.equal(sessionOf(await remote.take((x) => x.message?.id === "q")), sessionOf(call));
  (await remote.take((x) => x.subject === "GET" && sessionOf(x) === sessionOf(call))).stream().event(TOOLS_CHANGED);
  await alice.next(TOOLS_CHANGED.method);
  assert.deepEqual(bob.all, []);
});

test("the local client's credentials stay local, and ours go to the remote", async (t) => {
  const { remote, url } = await localProxy(t, ["--api-key", "local-key", "--auth", "Bearer remote-key"]);
  await Session.open(url, { headers: { authorization: "Bearer local-key", "x-api-key": "local-key", cookie: "a=local-key" } });
  assert.equal(remote.all[0].headers.authorization, "Bearer remote-key");
  assert.doesNotMatch(JSON.stringify(remote.all.map(({ headers }) => headers)), /local-key/);
});

test("a dead remote gives an error with the caller's id", async (t) => {
  const { remote, url } = await localProxy(t, ["--retry-for", "0"]);
  remote.stop();
  assert.equal((await post(url, initialize()).answer("init")).error.code, Code.unreachable);
});

for (const exposure of [["--host", "0.0.0.0"], ["--cors"], ["--public-host", "mcp.example.com"]]) {
  test(`${exposure.join(" ")} with credentials for the remote needs --no-auth`, async (t) => {
    const { url } = await Remote.start(t);
    const args = ["connect", url, "--auth", "Bearer key", ...exposure];
    const { code, stderr } = await runToEnd(t, [...args, "--port", "0"]);
    assert.equal(code, 2);
    assert.match(stderr, /--no-auth/);
    await Session.open((await listen(t, [...args, "--no-auth"])).url);
  });
}
