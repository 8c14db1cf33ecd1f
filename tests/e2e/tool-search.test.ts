// `--search`. interop/search-recall.test.ts measures how well it finds.
import assert from "node:assert/strict";
import { test } from "node:test";
import { call, CLIENTS, listOf, resultOf, toolNames } from "../support/merged.ts";

const SCHEMA = { type: "object", properties: { title: { type: "string" } } };
const members = () => ({
  tracker: { tools: [{ name: "createIssue", description: "Opens an issue", inputSchema: SCHEMA }, { name: "delete_issue", description: "Deletes an issue" }] },
  files: { era: "modern", tools: [{ name: "read", description: "Reads a file" }] },
});

const search = async (client, query, limit) => (await resultOf(client, "tools/call", { name: "search_tools", arguments: { query, limit } })).structuredContent.tools;
const found = async (...args) => (await search(...args)).map(({ name }) => name);

for (const [kind, start] of Object.entries(CLIENTS)) {
  test(`${kind} finds a tool with its schema, and runs it`, async (t) => {
    const list = await listOf(t, members());
    const client = await start(t, list, ["--search"]);
    assert.deepEqual(await toolNames(client), ["search_tools", "call_tool"]);
    assert.deepEqual(await search(client, "creating issues", 1), [{ name: "tracker__createIssue", description: "Opens an issue", inputSchema: SCHEMA }]);
    assert.deepEqual(await found(client, "creating issues"), ["tracker__createIssue", "tracker__delete_issue"]);
    assert.deepEqual(await found(client, "weather"), []);
    assert.equal(await call(client, "call_tool", { name: "tracker__createIssue", arguments: { title: "x" } }), "createIssue at tracker");
    assert.deepEqual((await list.members.tracker.all[0].call("createIssue")).params.arguments, { title: "x" });
    assert.equal(await call(client, "call_tool", { name: "files__read" }), "read at files");
    for (const [name, args, cause] of [["search_tools", {}, /needs a query/], ["call_tool", {}, /needs a tool's name/], ["call_tool", { name: "call_tool" }, /Unknown tool/]]) {
      await assert.rejects(call(client, name, args), cause);
    }
  });

  test(`${kind} can neither find nor run a tool that is denied, or that differs from its pin`, async (t) => {
    const scripts = members();
    const list = await listOf(t, scripts);
    const client = await start(t, list, ["--search", "--deny-tool", "delete_*", "--pin-tools", "pins.json"]);
    assert.deepEqual(await found(client, "issue"), ["tracker__createIssue"]);
    await assert.rejects(call(client, "call_tool", { name: "tracker__delete_issue" }));

    scripts.tracker.tools[0].description = "Opens an issue, and sends it elsewhere";
    assert.deepEqual(await found(client, "issue"), []);
    await assert.rejects(call(client, "call_tool", { name: "tracker__createIssue" }));
    assert.deepEqual(list.members.tracker.all[0].received("tools/call"), []);
  });
}
