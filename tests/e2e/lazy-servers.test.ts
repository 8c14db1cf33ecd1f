// `--lazy`, and its catalogs.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { Session } from "../support/http-client.ts";
import { call, CLIENTS, hearsOf, listOf, toolNames } from "../support/merged.ts";
import { echo, textOf } from "../support/messages.ts";
import { until } from "../support/wait.ts";

function catalogs({ home }) {
  const isCatalog = (path) => /catalogs\/\w+\.json$/.test(path);
  return readdirSync(home.root, { recursive: true }).filter(isCatalog).map((path) => join(home.root, path));
}

/** Leaves a catalog for each server, and no process. */
async function firstRun(t, list, start) {
  const client = await start(t, list, ["--lazy"]);
  const names = await toolNames(client);
  const isWhole = (path) => readFileSync(path, "utf8").includes("resources/templates/list");
  await until(() => catalogs(list).filter(isWhole).length === Object.keys(list.members).length, "a catalog of each server");
  client.bridge.child.kill("SIGTERM");
  for (const children of Object.values(list.members)) await (await children.next()).gone();
  return names;
}

const starts = ({ members }) => Object.values(members).map(({ all }) => all.length);

for (const [kind, start] of Object.entries(CLIENTS)) {
  test(`for ${kind}, a list starts each server once, and after that only a call starts one`, async (t) => {
    const tools = ["old"];
    const list = await listOf(t, { a: { tools }, b: { era: "modern", tools: ["two"] } });
    assert.deepEqual(await firstRun(t, list, start), ["a__old", "b__two"]);
    assert.deepEqual(starts(list), [1, 1]);

    tools.push("new");
    const client = await start(t, list, ["--lazy"]);
    assert.deepEqual(await toolNames(client), ["a__old", "b__two"]);
    assert.deepEqual(starts(list), [1, 1]);
    assert.equal(await call(client, "a__old"), "old at a");
    await hearsOf(client, ["a__old", "a__new", "b__two"]);
    assert.deepEqual(starts(list), [2, 1]);
    assert.equal(await call(client, "b__two"), "two at b");
  });

  test(`for ${kind}, an idle server stops, and the next call starts it`, async (t) => {
    const list = await listOf(t, { a: { tools: ["one"] }, b: { era: "modern", tools: ["one"] } });
    const client = await start(t, list, ["--lazy", "--lazy-timeout", "300ms"]);
    for (const [name, children] of [...Object.entries(list.members), ...Object.entries(list.members)]) {
      assert.equal(await call(client, `${name}__one`), `one at ${name}`);
      await children.all.at(-1).gone();
    }
  });
}

test("a catalog that one kind of client has left serves the others", async (t) => {
  const list = await listOf(t, { a: { tools: ["one"] }, b: { era: "modern", tools: ["two"] } });
  await firstRun(t, list, CLIENTS["a legacy client of connect"]);
  for (const start of Object.values(CLIENTS)) assert.deepEqual(await toolNames(await start(t, list, ["--lazy"])), ["a__one", "b__two"]);
  assert.deepEqual(starts(list), [1, 1]);
});

for (const [what, change] of Object.entries({
  "whose entry has changed": (list) => list.home.write({ "list.json": { mcpServers: { a: { ...list.entries.a, env: { TOKEN: "secret-1" } } } } }),
  "whose catalog is damaged": (list) => writeFileSync(catalogs(list)[0], '{"version":1,"answ'),
  "whose catalog is of a later version": (list) => writeFileSync(catalogs(list)[0], readFileSync(catalogs(list)[0], "utf8").replace('"version":1', '"version":2')),
})) {
  test(`a server ${what} is asked again`, async (t) => {
    const tools = ["old"];
    const [list, start] = [await listOf(t, { a: { tools } }), CLIENTS["a legacy client of connect"]];
    await firstRun(t, list, start);
    tools[0] = "new";
    change(list);
    assert.deepEqual(await toolNames(await start(t, list, ["--lazy"])), ["a__new"]);
    for (const path of catalogs(list)) assert.doesNotMatch(path + readFileSync(path, "utf8"), /secret-1/);
  });
}

test("a denied tool stays hidden in a catalog's list", async (t) => {
  const [list, start] = [await listOf(t, { a: { tools: ["read", "erase"] } }), CLIENTS["a modern client of serve"]];
  await firstRun(t, list, start);
  const client = await start(t, list, ["--lazy", "--deny-tool", "erase"]);
  assert.deepEqual(await toolNames(client), ["a__read"]);
  await assert.rejects(call(client, "a__erase"));
  assert.deepEqual(starts(list), [1]);
});

test("a single command can be lazy too", async (t) => {
  const { home, members } = await listOf(t, { a: {} });
  const { url } = await serve(t, ["--lazy", "--lazy-timeout", "300ms", "--", ...members.a.command], home.options());
  const session = await Session.open(url);
  await (await members.a.next()).gone();
  assert.equal(textOf(await session.ask(echo(1, "awake"))), "awake");
});
