// What must pass a merger whole. interop/eras.test.ts has every feature with one member; here several are busy at once.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { Session } from "../support/http-client.ts";
import { CLIENTS, hearsOf, listOf, resultOf, toolNames } from "../support/merged.ts";
import { callTool, callWithProgress, cancel, FRAGILE_JSON, progress, request, sample, success, textOf, textResult, TOOLS_CHANGED, updated } from "../support/messages.ts";
import { StdioClient } from "../support/stdio-client.ts";

const paged = (key, item) => ({ cursor = "0" }) => ({ [key]: [item(cursor)], ...(cursor < "2" && { nextCursor: String(Number(cursor) + 1) }) });
const PAGES = {
  "tools/list": paged("tools", (page) => ({ name: `t${page}`, inputSchema: { type: "object" } })),
  "resources/list": paged("resources", (page) => ({ uri: `page:${page}`, name: page })),
};

const instructing = (instructions) => ({
  results: { initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "any", version: "1" }, instructions }) },
});

for (const [kind, start] of Object.entries(CLIENTS)) {
  test(`${kind} gets every page of every server`, async (t) => {
    const client = await start(t, await listOf(t, { a: { results: PAGES }, b: { era: "modern", results: PAGES } }));
    assert.deepEqual(await toolNames(client), ["a__t0", "a__t1", "a__t2", "b__t0", "b__t1", "b__t2"]);
    const uris = [];
    for (let page = { nextCursor: undefined }, count = 0; count === 0 || page.nextCursor; count++) {
      page = await resultOf(client, "resources/list", { cursor: page.nextCursor });
      uris.push(...page.resources.map(({ uri }) => uri));
    }
    assert.deepEqual(uris.sort(), ["a", "b"].flatMap((name) => [0, 1, 2].map((page) => `merged://${name}/page:${page}`)));
    await assert.rejects(resultOf(client, "resources/list", { cursor: "not ours" }), /invalid cursor/);
  });

  test(`${kind} gets each server's instructions under its name`, async (t) => {
    const { description } = await start(t, await listOf(t, { a: instructing("Ask first."), mute: {}, b: instructing("Be brief.") }));
    assert.equal(description.instructions, "# a\n\nAsk first.\n\n# b\n\nBe brief.");
  });

  test(`${kind} gets its progress and its result byte for byte, and the server its _meta`, async (t) => {
    const list = await listOf(t, { a: {}, b: {} });
    const client = await start(t, list);
    const answer = client.ask(callTool(1, "b__work", {}, { _meta: { progressToken: "mine", "example.com/trace": "t-1" } }));
    const child = await list.members.b.next();
    const work = await child.call("work");
    assert.equal(work.params._meta["example.com/trace"], "t-1");
    child.send(progress(work, 1));
    assert.equal((await client.inbox.next("notifications/progress")).params.progressToken, "mine");
    child.send(`{"jsonrpc":"2.0","id":${JSON.stringify(work.id)},"result":{"content":[],"structuredContent":${FRAGILE_JSON}}}`);
    await answer;
    assert.ok(client.inbox.lines.at(-1).includes(FRAGILE_JSON), client.inbox.lines.at(-1));
  });

  test(`${kind} hears when one server's tools change`, async (t) => {
    const tools = ["old"];
    const list = await listOf(t, { a: { tools: ["same"] }, b: { tools } });
    const client = await start(t, list);
    assert.deepEqual(await toolNames(client), ["a__same", "b__old"]);
    tools.push("new");
    (await list.members.b.next()).send(TOOLS_CHANGED);
    await hearsOf(client, ["a__same", "b__old", "b__new"]);
  });
}

const LEGACY_CLIENTS = {
  serve: async (t, home) => Session.listening((await serve(t, ["--merge", "--servers", "list.json"], home.options())).url, { sampling: {} }),
  connect: (t, home) => new StdioClient(t, ["connect", "--merge", "--servers", "list.json"], home.options()).handshake({ sampling: {} }),
};

for (const [verb, start] of Object.entries(LEGACY_CLIENTS)) {
  const two = async (t) => {
    const { home, members } = await listOf(t, { a: {}, b: {} });
    return { client: await start(t, home), a: await members.a.next(), b: await members.b.next() };
  };

  test(`under ${verb}, two servers that ask with one id at once each get their own answer`, async (t) => {
    const { client, a, b } = await two(t);
    const answers = [client.ask(callTool(1, "a__ask")), client.ask(callTool(2, "b__ask"))];
    const calls = [await a.call("ask"), await b.call("ask")];
    for (const [maxTokens, child] of [a, b].entries()) child.send({ ...sample(7), params: { messages: [], maxTokens } });
    const questions = [await client.next("sampling/createMessage"), await client.next("sampling/createMessage")];
    for (const { id, params } of questions) client.send(success(id, { model: `for ${params.maxTokens}` }));
    for (const [place, child] of [a, b].entries()) child.send(textResult(calls[place], (await child.answer(7)).result.model));
    assert.deepEqual((await Promise.all(answers)).map(textOf), ["for 0", "for 1"]);
  });

  test(`under ${verb}, a cancellation reaches only the server that has the call`, async (t) => {
    const { client, a, b } = await two(t);
    client.send(callWithProgress(1, "b__work", "p"));
    const work = await b.call("work");
    client.send(cancel(1));
    assert.equal((await b.next("notifications/cancelled")).params.requestId, work.id);
    await client.ask(callTool(2, "a__echo", { text: "" }));
    assert.deepEqual(a.received("notifications/cancelled"), []);
  });

  test(`under ${verb}, an update has the URI that was subscribed to`, async (t) => {
    const { client, a, b } = await two(t);
    assert.ok((await client.ask(request(1, "resources/subscribe", { uri: "merged://b/file:///same" }))).result);
    assert.equal((await b.next("resources/subscribe")).params.uri, "file:///same");
    b.send(updated("file:///same"));
    assert.equal((await client.next("notifications/resources/updated")).params.uri, "merged://b/file:///same");
    assert.deepEqual(a.received("resources/subscribe"), []);
  });
}

test("with --isolate session each client has its own process of each server", async (t) => {
  const { home, members } = await listOf(t, { a: {} });
  const { url, bridge } = await serve(t, ["--merge", "--isolate", "session", "--servers", "list.json"], home.options());
  const sessions = [await Session.open(url), await Session.open(url)];
  for (const session of sessions) await session.ask(callTool(1, "a__echo", { text: "" }));
  const used = members.a.all.filter((child) => child.received("tools/call").length);
  assert.equal(used.length, 2);
  await sessions[0].end();
  await used[0].gone();
  assert.doesNotMatch(bridge.stderr, /roots/);
});
