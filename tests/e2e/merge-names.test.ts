// What merged tools, prompts and resources are called, and where a request for one goes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { Session } from "../support/http-client.ts";
import { call, CLIENTS, listOf, resultOf, toolNames } from "../support/merged.ts";
import { callTool, textOf } from "../support/messages.ts";

const LONG = "a_name_that_goes_on_for_far_longer_than_any_client_takes";
const APP = { name: "show", _meta: { ui: { resourceUri: "ui://chart/main" } } };

const withResources = (name) => ({
  "resources/list": { resources: [{ uri: "file:///same", name }] },
  "resources/templates/list": { resourceTemplates: [{ uriTemplate: "file:///{path}", name }] },
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: `${uri} at ${name}` }] }),
  "completion/complete": ({ ref }) => ({ completion: { values: [`${ref.uri ?? ref.name} at ${name}`] } }),
  "prompts/list": { prompts: [{ name: "greet" }] },
  "prompts/get": { messages: [{ role: "user", content: { type: "resource_link", uri: "file:///same", name } }] },
});

for (const [kind, start] of Object.entries(CLIENTS)) {
  test(`${kind} sees each tool under its server's name, in the list's order, and within each entry's filter`, async (t) => {
    const list = await listOf(t, {
      zeta: { tools: ["two", "one", "secret"], entry: { denyTools: ["sec*"] } },
      alpha: { era: "modern", tools: ["one", "two"], entry: { prefix: "a", allowTools: ["one"] } },
      bare: { tools: ["plain"], entry: { prefix: "" } },
    });
    const client = await start(t, list);
    assert.deepEqual(await toolNames(client), ["zeta__two", "zeta__one", "a__one", "plain"]);
    assert.deepEqual(await Promise.all(["zeta__one", "a__one", "plain"].map((name) => call(client, name))), ["one at zeta", "one at alpha", "plain at bare"]);
    for (const name of ["zeta__secret", "a__two"]) await assert.rejects(call(client, name));
    for (const name of ["zeta", "alpha"]) assert.equal(list.members[name].all[0].received("tools/call").length, 1);
  });

  test(`${kind} can call a cleaned or cut name before any list, and it is the same in every release`, async (t) => {
    const client = await start(t, await listOf(t, { "my server": { tools: ["a.b", "a/b"] }, s: { tools: [`${LONG}_1`, `${LONG}_2`] } }));
    const names = ["my_server__a_b_efe25f", "my_server__a_b_edc670", "s__a_name_that_goes_on_for_far_longer_t_738ea1", "s__a_name_that_goes_on_for_far_longer_t_739315"];
    assert.deepEqual(await Promise.all(names.map((name) => call(client, name))), ["a.b at my server", "a/b at my server", `${LONG}_1 at s`, `${LONG}_2 at s`]);
    assert.deepEqual(await toolNames(client), names);
    for (const name of names) assert.match(name, /^[A-Za-z_][\w-]{0,45}$/);
  });

  test(`${kind} is refused a name that two servers have`, async (t) => {
    const list = await listOf(t, { a: { tools: ["same", "own"], entry: { prefix: "" } }, b: { tools: ["same"], entry: { prefix: "" } } });
    const client = await start(t, list);
    await assert.rejects(call(client, "same"), /same is offered by a and b/);
    assert.deepEqual(await toolNames(client), ["own"]);
    assert.equal(await call(client, "own"), "own at a");
    await assert.rejects(call(client, "none"), /Unknown tool: none/);
    await client.bridge.logged(/same is offered by a and b/);
  });

  test(`${kind} reaches each server's resource, though they have one URI`, async (t) => {
    const client = await start(t, await listOf(t, { a: { results: withResources("a") }, b: { era: "modern", results: withResources("b") } }));
    const uris = (await resultOf(client, "resources/list")).resources.map(({ uri }) => uri);
    const templates = (await resultOf(client, "resources/templates/list")).resourceTemplates.map(({ uriTemplate }) => uriTemplate);
    assert.deepEqual(uris, ["merged://a/file:///same", "merged://b/file:///same"]);
    for (const [place, name] of ["a", "b"].entries()) {
      const [uri, filled] = [uris[place], templates[place].replace("{path}", "x")];
      assert.deepEqual((await resultOf(client, "resources/read", { uri })).contents, [{ uri, text: `file:///same at ${name}` }]);
      assert.equal((await resultOf(client, "resources/read", { uri: filled })).contents[0].text, `file:///x at ${name}`);
      assert.equal((await resultOf(client, "prompts/get", { name: `${name}__greet` })).messages[0].content.uri, uri);
      const complete = async (ref) => (await resultOf(client, "completion/complete", { ref, argument: { name: "path", value: "" } })).completion.values[0];
      assert.equal(await complete({ type: "ref/resource", uri: templates[place] }), `file:///{path} at ${name}`);
      assert.equal(await complete({ type: "ref/prompt", name: `${name}__greet` }), `greet at ${name}`);
    }
    await assert.rejects(resultOf(client, "resources/read", { uri: "file:///same" }), /offered by a and b/);
  });

  test(`${kind} gets links and embedded resources that it can read`, async (t) => {
    const content = [{ type: "resource_link", uri: "file:///same", name: "n" }, { type: "resource", resource: { uri: "file:///same", text: "file:///same" } }];
    const client = await start(t, await listOf(t, { a: { results: { "tools/call": { content, structuredContent: { uri: "mine" } } } } }));
    const result = await resultOf(client, "tools/call", { name: "a__find" });
    const uri = "merged://a/file:///same";
    assert.deepEqual(result.content, [{ ...content[0], uri }, { type: "resource", resource: { uri, text: "file:///same" } }]);
    assert.deepEqual(result.structuredContent, { uri: "mine" });
  });

  test(`${kind} can load an app, which calls its tools by their bare names where those are unique and allowed`, async (t) => {
    const app = { tools: [APP, "refresh", "shared", "erase"], results: withResources("app"), entry: { denyTools: ["erase"] } };
    const client = await start(t, await listOf(t, { app, other: { tools: ["shared", "lone"] } }));
    const uri = (await resultOf(client, "tools/list")).tools[0]._meta.ui.resourceUri;
    assert.equal(uri, "ui://merged/app/chart/main");
    assert.deepEqual((await resultOf(client, "resources/read", { uri })).contents, [{ uri, text: "ui://chart/main at app" }]);
    assert.equal(await call(client, "refresh"), "refresh at app");
    for (const name of ["shared", "lone", "erase"]) await assert.rejects(call(client, name), /Unknown tool/);
  });
}

test("--max-name-length moves the cut", async (t) => {
  const client = await CLIENTS["a legacy client of connect"](t, await listOf(t, { s: { tools: [LONG] } }), ["--max-name-length", "64"]);
  assert.deepEqual(await toolNames(client), [`s__${LONG}`]);
});

test("each server is still at its own path, with its own names and the same process", async (t) => {
  const { home, members } = await listOf(t, { a: { tools: ["one"] } });
  const { origin, url } = await serve(t, ["--merge", "--servers", "list.json"], home.options());
  assert.equal(textOf(await (await Session.open(`${origin}/servers/a/mcp`)).ask(callTool(1, "one"))), "one at a");
  assert.equal(textOf(await (await Session.open(url)).ask(callTool(1, "a__one"))), "one at a");
  assert.equal(members.a.all.length, 1);
});

for (const [args, cause] of [
  [["connect", "--merge", "http://127.0.0.1:1/mcp"], /--merge takes all servers of a list/],
  [["serve", "--merge", "--", "true"], /--merge/],
  [["serve", "--search", "--servers", "list.json"], /--merge/],
  [["connect", "--watch", "--servers", "list.json"], /add --merge/],
]) {
  test(`${args.join(" ")} is refused`, async (t) => {
    const { code, stderr } = await runToEnd(t, args, (await listOf(t, { a: {} })).home.options());
    assert.equal(code, 2);
    assert.match(stderr, cause);
  });
}
