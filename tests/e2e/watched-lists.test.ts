// `--watch`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { post, Session } from "../support/http-client.ts";
import { call, CLIENTS, hearsOf, listOf, toolNames } from "../support/merged.ts";
import { callTool, initialize, request, textOf, textResult, updated } from "../support/messages.ts";

const save = ({ home }, mcpServers) => home.write({ "list.json": { mcpServers } });

for (const [kind, start] of Object.entries(CLIENTS)) {
  test(`${kind} sees servers come, change and go, while one that is not touched keeps its process`, async (t) => {
    const list = await listOf(t, { kept: { tools: ["one"] }, added: { era: "modern", tools: ["two"] }, gone: {} });
    const { kept, added, gone } = list.entries;
    save(list, { kept, gone });
    const client = await start(t, list, ["--watch"]);
    const open = call(client, "gone__work");
    const leaving = await list.members.gone.next();
    const work = await leaving.call("work");

    save(list, { kept, added });
    await hearsOf(client, ["kept__one", "added__two"]);
    leaving.send(textResult(work, "drained"));
    assert.equal(await open, "drained");
    await leaving.gone();

    save(list, { added: { ...added, prefix: "new" }, kept });
    await hearsOf(client, ["new__two", "kept__one"]);
    assert.equal(await call(client, "new__two"), "two at added");
    assert.deepEqual(list.members.kept.all.map(({ alive }) => alive), [true]);
  });
}

for (const kind of ["a legacy client of serve", "a legacy client of connect"]) {
  test(`${kind} keeps its subscription when the server's entry is edited`, async (t) => {
    const list = await listOf(t, { a: {} });
    const client = await CLIENTS[kind](t, list, ["--watch"]);
    await client.ask(request(1, "resources/subscribe", { uri: "merged://a/note:1" }));
    await list.members.a.next();
    save(list, { a: { ...list.entries.a, env: { EDITED: "1" } } });
    const child = await list.members.a.next();
    await child.next("resources/subscribe");
    child.send(updated("note:1"));
    assert.equal((await client.inbox.next("notifications/resources/updated")).params.uri, "merged://a/note:1");
  });
}

test("a half-saved, empty or wrong file changes nothing, and is logged", async (t) => {
  const list = await listOf(t, { a: { tools: ["one"] } });
  const client = await CLIENTS["a legacy client of serve"](t, list, ["--watch"]);
  for (const [count, text] of ['{"mcpServers": {"a": {"comm', "", { mcpServers: { a: { ...list.entries.a, args: 7 } } }].entries()) {
    list.home.write({ "list.json": text });
    await client.bridge.logged(new RegExp(`(the servers stay as they are[^]*){${count + 1}}`));
    assert.deepEqual(await toolNames(client), ["a__one"]);
  }
  save(list, list.entries);
  await client.bridge.logged(/no server has changed/);
  assert.equal(list.members.a.all.length, 1);
});

test("without --merge, paths come and go, and a session at another server lasts", async (t) => {
  const list = await listOf(t, { kept: { tools: ["one"] }, added: { tools: ["two"] }, gone: {} });
  const { kept, added, gone } = list.entries;
  save(list, { kept, gone });
  const { origin, bridge } = await serve(t, ["--watch", "--servers", "list.json"], list.home.options());
  const session = await Session.open(`${origin}/servers/kept/mcp`);
  save(list, { kept, added });
  await bridge.logged(/stopping gone, starting added/);
  assert.equal(textOf(await session.ask(callTool(1, "one"))), "one at kept");
  assert.equal(textOf(await (await Session.open(`${origin}/servers/added/mcp`)).ask(callTool(1, "two"))), "two at added");
  assert.equal((await post(`${origin}/servers/gone/mcp`, initialize()).done()).status, 404);
});

test("a confined server that may write to the list stops the start", async (t) => {
  const { home } = await listOf(t, { a: { entry: { sandboxEnabled: true, sandbox: { filesystem: { allowWrite: ["."] } } } } });
  const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", "--watch", "--servers", "list.json"], home.options());
  assert.equal(code, 2);
  assert.match(stderr, /the confined server a may write to .*list\.json/);
});
