// `--access`: what a caller sees and may call, by every door.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { Issuer } from "../support/issuer.ts";
import { listOf } from "../support/merged.ts";
import { callTool, Code, echo, failure, initialize, modern, notification, request, textOf, textResult, updated } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { addKey, DOORS, TEAM } from "../support/team.ts";
import { until } from "../support/wait.ts";

const ROLES = `roles:
  admin: { allow: ["*"] }
  reader: { allow: ["git/*", "files/read_*", "files/file:///open/*"], deny: ["git/push", "files/*.key"] }
callers:
  ada: [admin]
  reader: [reader]
`;
const names = (items, key = "name") => items.map((item) => item[key]);
const described = (instructions) => ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {}, prompts: {}, resources: { subscribe: true }, completions: {} }, serverInfo: { name: "any", version: "1" }, instructions });

async function team(t, flags = ["--merge", "--servers", "list.json"], roles = ROLES) {
  const list = await listOf(t, {
    git: { tools: ["log", "push"], script: (it, child) => it.params?.name === "absent" && child.send(failure(it.id, -32602, "MCP error -32602: Tool absent not found")) },
    files: {
      tools: ["read_file", "erase"],
      results: {
        initialize: described("On files."),
        "prompts/list": { prompts: [{ name: "read_aloud" }, { name: "draft" }] },
        "resources/list": { resources: ["file:///open/a", "file:///open/b.key", "file:///shut/c"].map((uri) => ({ uri, name: uri })) },
        "resources/read": ({ uri }) => ({ contents: [{ uri, text: "read" }] }),
        "completion/complete": { completion: { values: ["a", "b.key"], total: 2 } },
      },
    },
    vault: { era: "modern", tools: ["open"], results: { "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {} }, instructions: "On the vault." } } },
  });
  list.home.write({ "access.yaml": roles });
  const keys = Object.fromEntries(["ada", "reader", "nobody"].map((name) => [name, addKey(list.home, name)]));
  return { ...list, keys, ...(await serve(t, [...TEAM, ...(typeof flags === "function" ? flags(list) : flags)], list.home.options())) };
}

for (const [door, open] of Object.entries(DOORS)) {
  test(`by ${door}, each caller has its own lists, and what is hidden looks like what is missing`, async (t) => {
    const { origin, keys, members } = await team(t);
    const [ada, reader, nobody] = await Promise.all(Object.values(keys).map((key) => open(origin, key)));
    const tools = async (ask) => names((await ask(request(1, "tools/list"))).result.tools);
    assert.deepEqual(await tools(ada), ["git__log", "git__push", "files__read_file", "files__erase", "vault__open"]);
    assert.deepEqual([await tools(reader), await tools(nobody)], [["git__log", "files__read_file"], []]);
    assert.deepEqual(names((await reader(request(2, "prompts/list"))).result.prompts), ["files__read_aloud"]);
    assert.deepEqual(names((await reader(request(3, "resources/list"))).result.resources, "uri"), ["merged://files/file:///open/a"]);

    const refusal = async (id, name, shown) => JSON.stringify((await reader(callTool(id, name))).error).replace(shown, "NAME");
    assert.equal(await refusal(4, "git__push", "push"), await refusal(5, "git__absent", "absent"));
    assert.equal(await refusal(6, "vault__open", "vault"), await refusal(7, "absent__open", "absent"));
    assert.equal(textOf(await reader(callTool(8, "git__log"))), "log at git");
    assert.deepEqual(names(members.git.all[0].received("tools/call").map(({ params }) => params)), ["absent", "log"]);

    assert.deepEqual(await tools(await open(`${origin}/servers/git`, keys.reader)), ["log"]);
    await assert.rejects(open(`${origin}/servers/vault`, keys.reader), /404/);
  });
}

test("resources, completions, updates and instructions keep to the role", async (t) => {
  const { url, origin, keys, members } = await team(t);
  assert.equal((await Session.open(url, { headers: keys.reader })).description.instructions, "# files\n\nOn files.");
  assert.match((await Session.open(url, { headers: keys.ada })).description.instructions, /On the vault/);
  assert.deepEqual(names(JSON.parse((await new Reply(`${origin}/servers`, { headers: keys.reader }).done()).body).servers), ["git", "files"]);
  assert.doesNotMatch((await post(`${origin}/servers/absent/mcp`, initialize(), keys.reader).done()).body, /vault/);

  const session = await Session.open(`${origin}/servers/files/mcp`, { headers: keys.reader });
  await session.stream().opened();
  const read = async (uri) => (await session.ask(request(uri, "resources/read", { uri }))).error?.code;
  assert.equal(await read("file:///open/a"), undefined);
  for (const uri of ["file:///shut/c", "file:///open/b.key", "file:///open/b.KEY", "file:///open/b%2Ekey", "file:///open/../shut/c", "file:///open/%2e%2e/shut/c"]) assert.equal(await read(uri), -32002, uri);
  const complete = (id, ref) => session.ask(request(id, "completion/complete", { ref, argument: { name: "name", value: "" } }));
  assert.deepEqual((await complete(1, { type: "ref/resource", uri: "file:///open/{name}" })).result.completion, { values: ["a"] });
  assert.match((await complete(2, { type: "ref/prompt", name: "draft" })).error.message, /Unknown prompt/);

  assert.ok((await session.ask(request(3, "resources/subscribe", { uri: "file:///shut/c" }))).error);
  await session.ask(request(4, "resources/subscribe", { uri: "file:///open/" }));
  for (const uri of ["file:///open/b.key", "file:///open/"]) members.files.all[0].send(updated(uri));
  assert.equal((await session.next("notifications/resources/updated")).params.uri, "file:///open/");
});

test("a single server is named default, and nothing that could be read as another call reaches it", async (t) => {
  const { url, keys, members } = await team(t, (list) => ["--", ...list.members.git.command], 'roles: { r: { allow: ["default/*"], deny: ["*/push"] } }\ncallers: { reader: r }');
  const session = await Session.open(url, { headers: keys.reader, version: "2025-03-26" });
  const raw = (id, rest) => `{"jsonrpc":"2.0","id":${id},${rest}}`;
  for (const payload of [
    callTool(1, "PUSH"),
    callTool(2, "push "),
    raw(3, '"method":"tools/call","params":{"name":"log","Name":"push"}'),
    raw(4, '"method":"Tools/Call","params":{"name":"push"}'),
    request(5, "vendor/run", { name: "push" }),
    notification("tools/call", { name: "push" }),
  ]) {
    assert.ok((await session.send(payload).done()).all.every(({ error }) => error));
  }
  const { all } = await session.send([callTool(6, "log"), request(6, "tools/list")]).done();
  assert.deepEqual(all.flatMap(({ result }) => names(result?.tools ?? [])), ["log"]);
  assert.doesNotMatch(members.git.all[0].lines.join("\n"), /push/i);
});

test("a list is never cacheable for others, and search finds only what is allowed", async (t) => {
  const { url, origin, keys } = await team(t, ["--merge", "--search", "--servers", "list.json"]);
  assert.equal((await postModern(`${origin}/servers/vault/mcp`, modern(request(1, "tools/list")), keys.ada).answer(1)).result.cacheScope ?? "private", "private");
  const found = async (key) => names((await postModern(url, modern(callTool(1, "search_tools", { query: "push log open" })), key).answer(1)).result.structuredContent.tools).sort();
  assert.deepEqual([await found(keys.ada), await found(keys.reader)], [["git__log", "git__push", "vault__open"], ["git__log"]]);
});

for (const base of ["", "/servers/git"]) {
  test(`at ${base}/mcp, a changed role is announced to its holder alone, and a wrong edit changes nothing`, async (t) => {
    const { origin, keys, home, bridge } = await team(t);
    const url = `${origin}${base}/mcp`;
    const [reader, ada] = await Promise.all([keys.reader, keys.ada].map((headers) => Session.open(url, { headers })));
    await Promise.all([reader, ada].map((session) => session.stream().opened()));
    const listen = postModern(url, modern(request(1, "subscriptions/listen", { notifications: { toolsListChanged: true } })), keys.reader);
    await listen.next("notifications/subscriptions/acknowledged");
    const hasPush = async (session) => names((await session.ask(request(1, "tools/list"))).result.tools).some((name) => name.endsWith("push"));
    assert.deepEqual([await hasPush(reader), await hasPush(ada)], [false, true]);

    home.write({ "access.yaml": ROLES.replace("deny:", "denied:") });
    await bridge.logged(/access\.yaml, line 3: `denied` is not one of .*the roles stay as they are/);
    assert.equal(await hasPush(reader), false);
    home.write({ "access.yaml": ROLES.replace('"git/push", ', "") });
    await Promise.all([reader, listen].map((inbox) => inbox.next("notifications/tools/list_changed")));
    assert.deepEqual([await hasPush(reader), await hasPush(ada)], [true, true]);
    assert.deepEqual(ada.received("notifications/tools/list_changed"), []);
  });
}

test("a server that a role gains appears in a merged session that is open", async (t) => {
  const { url, keys, home } = await team(t);
  const session = await Session.open(url, { headers: keys.nobody });
  await session.stream().opened();
  home.write({ "access.yaml": `${ROLES}  nobody: admin\n` });
  await session.next("notifications/tools/list_changed");
  assert.equal(textOf(await session.ask(callTool(1, "vault__open"))), "open at vault");
});

test("a role limits calls a minute, calls in flight and sessions, for each caller apart", async (t) => {
  const list = await listOf(t, { a: {} });
  list.home.write({ "access.yaml": 'roles: { slow: { allow: "*", rate: 3/hour }, few: { allow: "*", inFlight: 1, sessions: 1 } }\ncallers: { one: slow, two: slow, three: few }' });
  const [one, two, three] = ["one", "two", "three"].map((name) => addKey(list.home, name));
  const { url } = await serve(t, [...TEAM, "--merge", "--servers", "list.json"], list.home.options());
  const batcher = await Session.open(url, { headers: one, version: "2025-03-26" });
  const { all } = await batcher.send([1, 2, 3, 4].map((id) => callTool(id, "a__echo", { text: "" }))).done();
  assert.deepEqual(all.filter(({ error }) => error).map(({ id, error }) => [id, error.code, error.data.retryAfter > 1000]), [[4, Code.overloaded, true]]);
  const ask = (key, message) => postModern(url, modern(message), key).answer(message.id);
  assert.match((await ask(one, callTool(1, "a__echo", { text: "" }))).error.message, /3 calls in 3600 s/);
  assert.ok((await ask(one, request(1, "tools/list"))).result);
  assert.ok((await ask(two, callTool(1, "a__echo", { text: "" }))).result);

  const session = await Session.open(url, { headers: three });
  assert.equal((await post(url, initialize(), three).done()).status, 429);
  const open = session.ask(callTool(1, "a__work"));
  const child = await list.members.a.next();
  const work = await child.call("work");
  assert.match((await ask(three, callTool(2, "a__echo", { text: "" }))).error.message, /1 calls in flight/);
  child.send(textResult(work, "done"));
  await open;
  assert.ok((await ask(three, callTool(3, "a__echo", { text: "" }))).result);
  await session.end();
  await Session.open(url, { headers: three });
});

test("a token has the roles of its subject and of its groups, and its stream ends when it expires", async (t) => {
  const issuer = await Issuer.start(t);
  const home = new Home(t, { "access.yaml": 'roles: { echo: { allow: "*/echo" }, count: { allow: "*/countdown" } }\ncallers: { "sub:first": echo }\ngroups: { engineering: count }' });
  const { url } = await serve(t, ["--demo", "--oauth-issuer", issuer.url, "--access", "access.yaml", "--groups-claim", "https://example.com/app.teams"], home.options());
  const tools = async (claims) => names((await postModern(url, modern(request(1, "tools/list")), await issuer.authorize(url, claims)).answer(1)).result.tools);
  const member = { "https://example.com/app": { teams: ["sales", "engineering"] } };
  assert.deepEqual([await tools({ iat: 1 }), await tools({ iat: 2, ...member }), await tools({ iat: 3 })], [["echo"], ["echo", "countdown"], ["echo"]]);
  assert.deepEqual([await tools({ sub: "other", ...member }), await tools({ sub: "First" })], [["countdown"], []]);

  const session = await Session.open(url, { headers: await issuer.authorize(url, { iat: 4 }) });
  const brief = await issuer.authorize(url, { iat: 5, exp: Math.floor(Date.now() / 1000) + 3 });
  assert.equal((await new Reply(url, { headers: { ...session.headers, ...brief, accept: "text/event-stream" } }).done()).status, 200);
  assert.equal(textOf(await session.ask(echo(1, "on"))), "on");
});

test("with a list, a glob of --deny-tool or --allow-tool may name the server", async (t) => {
  const { home } = await listOf(t, { a: { tools: ["one", "two"] }, b: { tools: ["one", "two"] } });
  const { url, bridge } = await serve(t, ["--merge", "--servers", "list.json", "--allow-tool", "a/*,two", "--deny-tool", "A/one,c/two"], home.options());
  assert.deepEqual(names((await postModern(url, modern(request(1, "tools/list"))).answer(1)).result.tools), ["a__two", "b__two"]);
  await until(() => bridge.stderr.includes("c/two matches no server"), "a warning");
  assert.doesNotMatch(bridge.stderr, /matches no tool/);
});

test("--access with no way to tell callers apart is refused", async (t) => {
  const { code, stderr } = await runToEnd(t, ["serve", "--demo", "--port", "0", "--access", "access.yaml"]);
  assert.equal(code, 2);
  assert.match(stderr, /--access needs callers/);
});
