import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { listen, runToEnd } from "../support/bridge.ts";
import { postModern, Session } from "../support/http-client.ts";
import { callTool, echo, initialize, modern, textOf, textResult } from "../support/messages.ts";
import { balancer, connected, connectScripted, oldServer, Remote } from "../support/remote.ts";
import { scratchDir } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";

const cookiesOf = (remote, subject) => remote.received(subject).map((x) => x.headers.cookie);

test("a balancer's cookie goes with each request of the session, to the last", async (t) => {
  const { remote, client } = await connected(t, [], balancer());
  assert.equal(textOf(await client.ask(echo(1, "sticky"))), "sticky");
  client.bridge.child.stdin.end();
  await remote.next("DELETE");
  assert.deepEqual(remote.all.map((x) => x.headers.cookie), [undefined, "node=1", "node=1", "node=1", "node=1"]);
});

test("a cookie from the HTTP+SSE stream goes with the POSTs", async (t) => {
  const [old, sticky] = [oldServer(), balancer()];
  const { remote } = await connected(t, ["--transport", "sse-only"], { script: (x) => sticky.script(x) || old.script(x) });
  assert.deepEqual(cookiesOf(remote, "initialize"), ["node=1"]);
});

for (const [flags, sent] of [[["--disable-cookies"], undefined], [["--header", "Cookie: mine=1"], "mine=1"]]) {
  test(`with ${flags.join(" ")}, the server's cookies are not sent`, async (t) => {
    const { remote } = await connected(t, flags, balancer());
    assert.deepEqual(cookiesOf(remote, "notifications/initialized"), [sent]);
  });
}

test("cookies are replaced, withdrawn and bounded", async (t) => {
  const script = (x) => x.subject === "set" && x.json(textResult(x.message, ""), 200, { "set-cookie": x.message.params.arguments.cookies });
  const { remote, client } = await connected(t, [], { script });
  const big = (name) => `${name}=${"x".repeat(4000)}`;
  let id = 0;
  for (const [cookies, sent] of [
    [["a=1; Path=/; HttpOnly", "b = 2=2 ; Expires=Fri, 01 Jan 2100 00:00:00 GMT", "nonsense", "=x"], "a=1; b=2=2"],
    [["a=3; Max-Age=9223372036854775807; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "c=4"], "b=2=2; a=3; c=4"],
    [["a=; max-age=0", "b=; expires=Thu, 01-Jan-1970 00:00:01 GMT", `huge=${"x".repeat(7000)}`], "c=4"],
    [[big("d"), big("e")], big("e")],
  ]) {
    await client.ask(callTool(++id, "set", { cookies }));
    await client.ask(echo(++id, ""));
    assert.equal(cookiesOf(remote, "echo").at(-1), sent);
  }
});

test("a new session starts with no cookie, and a late reply in the old one cannot move it", async (t) => {
  const { remote, client } = await connected(t, [], balancer());
  client.send(callTool(1, "slow"));
  const slow = await remote.next("slow");
  remote.sessions.clear();
  assert.equal(textOf(await client.ask(echo(2, "anew"))), "anew");
  slow.json(textResult(slow.message, "late"), 200, { "set-cookie": "node=1" });
  await client.answer(1);
  await client.ask(echo(3, ""));
  assert.deepEqual([cookiesOf(remote, "initialize"), cookiesOf(remote, "echo")], [[undefined, undefined], ["node=1", "node=2", "node=2"]]);
});

test("under --port each session has its own cookies", async (t) => {
  const remote = await Remote.start(t, balancer());
  const { url } = await listen(t, ["connect", remote.url]);
  for (const session of [await Session.open(url), await Session.open(url)]) await session.ask(echo(1, ""));
  assert.deepEqual(cookiesOf(remote, "echo"), ["node=1", "node=2"]);
});

test("a modern client keeps its cookies, and those that share the bridge get none of another's", async (t) => {
  const { remote, client } = await connectScripted(t, [], { era: "modern", ...balancer() });
  const { url } = await listen(t, ["connect", remote.url]);
  for (const id of [1, 2]) await client.ask(modern(echo(id, "")));
  for (const id of [1, 2]) await postModern(url, modern(echo(id, ""))).answer(id);
  assert.deepEqual(cookiesOf(remote, "echo").map(Boolean), [false, true, false, false]);
});

test("somebody else's core is shown no cookie", async (t) => {
  const core = join(scratchDir(t), "other.wasm");
  await runToEnd(t, ["export", core]);
  // An empty custom section makes it another file.
  appendFileSync(core, Buffer.from([0, 2, 1, 120]));
  const remote = await Remote.start(t, balancer());
  const client = new StdioClient(t, ["run", core, remote.url]);
  await client.ask(initialize());
  await client.ask(echo(1, ""));
  assert.deepEqual(cookiesOf(remote, "echo"), [undefined]);
});
