// `--isolate caller`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { post, postModern, Session } from "../support/http-client.ts";
import { listOf } from "../support/merged.ts";
import { callTool, elicit, initialize, modern, request, success, textOf } from "../support/messages.ts";
import { addKey, run } from "../support/team.ts";

const whoAmI = (message, child) => message.params?.name === "pid" && child.send(success(message.id, { content: [{ type: "text", text: String(child.identity.pid) }] }));

async function start(t, flags, entry = {}) {
  const list = await listOf(t, { own: { script: whoAmI, entry }, shared: { script: whoAmI } });
  const keys = ["one", "two"].map((name) => addKey(list.home, name));
  return { ...list, keys, ...(await serve(t, ["--keys", "keys.json", "--merge", "--servers", "list.json", ...flags], list.home.options())) };
}

const pidBy = async (url, key, tool) => textOf(await postModern(url, modern(callTool(1, tool)), key).answer(1));

test("an entry's `isolate` gives each caller one process, in both eras and at both paths, until its key is revoked", async (t) => {
  const { origin, url, keys, members, home } = await start(t, [], { isolate: "caller" });
  const pidsOf = async (headers) => [
    await pidBy(url, headers, "own__pid"),
    await pidBy(`${origin}/servers/own/mcp`, headers, "pid"),
    textOf(await (await Session.open(url, { headers })).ask(callTool(1, "own__pid"))),
    textOf(await (await Session.open(`${origin}/servers/own/mcp`, { headers })).ask(callTool(1, "pid"))),
  ];
  const [first, second] = [await pidsOf(keys[0]), await pidsOf(keys[1])];
  assert.deepEqual([new Set(first).size, new Set(second).size, members.own.all.length], [1, 1, 2]);
  assert.equal(await pidBy(url, keys[0], "shared__pid"), await pidBy(url, keys[1], "shared__pid"));
  run(home, "keys", "revoke", "one");
  await members.own.all[0].gone();
  assert.equal(await pidBy(url, keys[1], "own__pid"), second[0]);
});

test("the processes are bounded in number, and an idle one makes room", async (t) => {
  const { origin, keys, members } = await start(t, ["--isolate", "caller", "--max-isolated", "1", "--session-timeout", "2"]);
  const url = `${origin}/servers/own/mcp`;
  const session = await Session.open(url, { headers: keys[0] });
  const stream = await session.stream().opened();
  for (const refused of [post(url, initialize(), keys[1]), postModern(url, modern(callTool(1, "pid")), keys[1])]) {
    assert.match((await refused.done()).body, /--max-isolated/);
  }
  stream.close();
  await members.own.all[0].gone();
  assert.equal(await pidBy(url, keys[1], "pid"), String(members.own.all[1].identity.pid));
});

test("a caller's server may ask at any time: outside a call, for roots, and while two of its clients are calling", async (t) => {
  const { origin, keys, members } = await start(t, ["--isolate", "caller"]);
  const open = () => Session.open(`${origin}/servers/own/mcp`, { headers: keys[0], capabilities: { roots: {}, elicitation: {} } });
  const first = await open();
  await first.stream().opened();
  const child = await members.own.next();
  child.send(request("roots", "roots/list"));
  first.send(success((await first.next("roots/list")).id, { roots: [{ uri: "file:///mine" }] }));
  assert.equal((await child.answer("roots")).result.roots[0].uri, "file:///mine");

  const second = await open();
  first.send(callTool(1, "a"));
  await child.call("a");
  second.send(callTool(1, "b"));
  await child.call("b");
  for (const [id, session] of [first, second].entries()) {
    child.send(elicit(id));
    await session.next("elicitation/create");
  }
});

test("with no callers to tell apart, it is refused", async (t) => {
  const { code, stderr } = await runToEnd(t, ["serve", "--demo", "--port", "0", "--isolate", "caller"]);
  assert.equal(code, 2);
  assert.match(stderr, /needs callers/);
});
