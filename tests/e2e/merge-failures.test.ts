// One bad member hurts nobody. The waits for a silent one are in the core's own tests, on its clock.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BRIDGE, serve } from "../support/bridge.ts";
import { post, postModern, Session } from "../support/http-client.ts";
import { call, CLIENTS, hearsOf, listOf, toolNames } from "../support/merged.ts";
import { callTool, Code, modern, request } from "../support/messages.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { until } from "../support/wait.ts";

for (const [kind, start] of Object.entries(CLIENTS)) {
  test(`${kind} has the good server beside one that is missing, one that exits and one whose entry is wrong`, async (t) => {
    const exits = { command: "sh", args: ["-c", "echo no token >&2; exit 3"] };
    const list = await listOf(t, { missing: { entry: { command: "no-such-command" } }, exits: { entry: exits }, wrong: { entry: { args: 7 } }, good: { tools: ["one"] } });
    const client = await start(t, list);
    assert.deepEqual(await toolNames(client), ["good__one"]);
    assert.equal(await call(client, "good__one"), "one at good");
    await assert.rejects(call(client, "missing__one"), /missing: .*no-such-command/);
    await assert.rejects(call(client, "exits__one"), /exits: .*\b3\b/);
    await assert.rejects(call(client, "wrong__one"), /wrong: .*args/);
  });

  test(`${kind} hears of a server that could not start at first`, async (t) => {
    const list = await listOf(t, { good: { tools: ["one"] }, late: { tools: ["two"] } });
    const { command, args } = list.entries.late;
    list.home.write({ "list.json": { mcpServers: { ...list.entries, late: { command: "sh", args: ["-c", 'test -e mended && exec "$@"', "sh", command, ...args] } } } });
    const client = await start(t, list);
    assert.deepEqual(await toolNames(client), ["good__one"]);
    list.home.write({ mended: "" });
    await hearsOf(client, ["good__one", "late__two"]);
    assert.equal(await call(client, "late__two"), "two at late");
  });

  test(`${kind} loses only the call that was open at a server that dies`, async (t) => {
    const list = await listOf(t, { a: {}, b: {} });
    const client = await start(t, list);
    const lost = client.ask(callTool(1, "a__work"));
    const child = await list.members.a.next();
    await child.call("work");
    child.exit(1);
    const { error } = await lost;
    assert.equal(error.code, Code.lost);
    assert.match(error.message, /^a: /);
    for (const name of ["b__echo", "a__echo"]) assert.equal(await call(client, name, { text: "on" }), "on");
  });

  test(`${kind} is not held up by a server that has stopped answering`, async (t) => {
    const held = [];
    const list = await listOf(t, { good: { tools: ["one"] }, slow: { tools: ["two"], script: (message) => message.method === "tools/list" && held.length === 0 && held.push(message) } });
    const client = await start(t, list);
    assert.deepEqual(await toolNames(client), ["good__one"]);
    await client.bridge.logged(/slow is left out of tools\/list: it has not answered in time/);
    (await list.members.slow.next()).send({ jsonrpc: "2.0", id: held[0].id, result: { tools: [{ name: "two", inputSchema: {} }] } });
    await hearsOf(client, ["good__one", "slow__two"]);
  });
}

test("an entry that starts the bridge on this very list is skipped, by its words or behind a script", async (t) => {
  const words = ["connect", "--merge", "--servers", "list.json"];
  const home = new Home(t, {
    "start.sh": `exec '${BRIDGE}' ${words.join(" ")}`,
    "list.json": { mcpServers: { demo: DEMO, all: { command: BRIDGE, args: words }, hidden: { command: "sh", args: ["start.sh"] } } },
  });
  const client = await CLIENTS["a legacy client of connect"](t, { home });
  assert.deepEqual(await toolNames(client), ["demo__echo", "demo__countdown"]);
  await client.bridge.logged(/the server all is skipped/);
  await client.bridge.logged(/an entry of this list has started this bridge/);
});

test("the key guards the merged endpoint, and the tool policy holds there for a client with no session", async (t) => {
  const { home, members } = await listOf(t, { a: { tools: ["read", "erase"] } });
  const { url } = await serve(t, ["--merge", "--api-key", "a-long-enough-key", "--deny-tool", "erase", "--servers", "list.json"], home.options());
  const headers = { authorization: "Bearer a-long-enough-key" };
  assert.equal((await post(url, request(1, "tools/list")).done()).status, 401);
  assert.ok((await postModern(url, modern(callTool(1, "a__erase")), headers).answer(1)).error);
  assert.ok((await (await Session.open(url, { headers })).ask(callTool(1, "a__read"))).result);
  assert.deepEqual(members.a.all[0].received("tools/call").map(({ params }) => params.name), ["read"]);
});

test("when its client leaves, connect ends every server and exits", async (t) => {
  const list = await listOf(t, { a: {}, b: { era: "modern" } });
  const { bridge } = await CLIENTS["a legacy client of connect"](t, list);
  bridge.child.stdin.end();
  assert.equal((await bridge.exited()).code, 0);
  await until(() => Object.values(list.members).every(({ all }) => all.length && all.every(({ alive }) => !alive)), "the servers to end");
});

test("serve finishes a merged call before it stops", async (t) => {
  const list = await listOf(t, { a: {} });
  const client = await CLIENTS["a legacy client of serve"](t, list);
  const answer = call(client, "a__work");
  const child = await list.members.a.next();
  const { id } = await child.call("work");
  client.bridge.child.kill("SIGTERM");
  await client.bridge.logged(/shutting down|stopping/);
  child.send({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text: "done" }] } });
  assert.equal(await answer, "done");
  assert.equal((await client.bridge.exited()).code, 0);
});
