// Servers that each caller reaches with credentials of their own.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { CodeIssuer } from "../support/code-issuer.ts";
import { postModern, Session } from "../support/http-client.ts";
import { bearer, LOGIN, OAuthClient, stage, Visitor } from "../support/login.ts";
import { callTool, modern, request, success, textOf, textResult } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { DOORS, run } from "../support/team.ts";
import { until } from "../support/wait.ts";

const MERGED = ["--merge", "--servers", "list.json"];
const URL_MODE = { elicitation: { url: {} } };
const WHOAMI = `require("readline").createInterface(process.stdin).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const result = { initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "", version: "" } }, ping: {},
    "tools/list": { tools: [{ name: "whoami", inputSchema: { type: "object" } }] }, "tools/call": { content: [{ type: "text", text: process.env.TOKEN + " " + process.pid }] } }[method];
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "" } }) }));
})`;
const OWN = { command: process.execPath, args: ["whoami.cjs"], env: { TOKEN: "${caller:TOKEN}" } };

const start = (t, own, flags = MERGED, files = {}) => stage(t, flags, { "list.json": { mcpServers: { demo: DEMO, own } }, "whoami.cjs": WHOAMI, ...files });
const keyed = (key) => ({ authorization: `Bearer ${key}` });
const names = async (ask) => (await ask(request(crypto.randomUUID(), "tools/list"))).result.tools.map(({ name }) => name).filter((name) => !name.startsWith("demo"));
const whoami = (prefix = "own__") => callTool(crypto.randomUUID(), `${prefix}whoami`);

async function submit(link, key, fields) {
  const visitor = new Visitor();
  return { visitor, ...(await visitor.submit(await visitor.open(await visitor.signIn(link, key)), fields)) };
}
const enter = (link, key, secret) => submit(link, key, { action: "connect", "secret.TOKEN": secret });

for (const [door, open] of Object.entries(DOORS)) {
  for (const [path, prefix] of [["", "own__"], ["/servers/own", ""]]) {
    test(`by ${door} at ${path}/mcp, each caller is led to connect, and then has a process with their own secret`, async (t) => {
      const { origin, keys } = await start(t, OWN);
      const [first, second] = await Promise.all([keys.first, keys.second].map((key) => open(origin + path, keyed(key))));
      for (const [ask, name] of [[first, "first"], [second, "second"]]) {
        assert.deepEqual(await names(ask), [`${prefix}connect`]);
        const refusal = await ask(whoami(prefix));
        assert.equal(refusal.result.isError, true);
        await enter(/http\S+/.exec(textOf(refusal))[0], keys[name], ` of ${name} \${caller:TOKEN}\r\n`);
        await until(async () => (await names(ask))[0] === `${prefix}whoami`, "the server's own tools");
      }
      assert.match(textOf(await first(whoami(prefix))), /^of first \$\{caller:TOKEN\} \d+$/);
      assert.match(textOf(await second(whoami(prefix))), /^of second /);
    });
  }
}

test("a client that has URL elicitation is asked, and its call goes on once the person has connected", async (t) => {
  const { url, keys } = await start(t, OWN);
  const session = await Session.open(url, { capabilities: URL_MODE, headers: keyed(keys.first) });
  await session.stream().opened();
  const call = session.ask(whoami());
  const asked = await until(() => session.all.find(({ method }) => method === "elicitation/create"), "an elicitation");
  assert.ok(asked.params.mode === "url" && asked.params.elicitationId);
  await session.send(success(asked.id, { action: "accept" })).done();
  await enter(asked.params.url, keys.first, "one");
  assert.match(textOf(await call), /^one /);
  await until(() => session.all.some(({ method }) => method === "notifications/tools/list_changed"), "news of the tools");

  const ask = (more) => postModern(url, modern(callTool(1, "own__connect", {}, more), URL_MODE), keyed(keys.second)).answer(1);
  const { requestState, inputRequests } = (await ask()).result;
  const answer = (action) => ask({ requestState, inputResponses: { connect: { action } } });
  assert.equal((await answer("decline")).result.isError, true);
  const waiting = answer("accept");
  await enter(inputRequests.connect.params.url, keys.second, "two");
  assert.match(textOf(await waiting), /own is connected/);
});

test("a legacy client with a server to itself gets the error that asks for a URL elicitation", async (t) => {
  const { url, keys } = await start(t, OWN, [...MERGED, "--isolate", "session"]);
  const session = await Session.open(url, { capabilities: URL_MODE, headers: keyed(keys.first) });
  const { code, data } = (await session.ask(whoami())).error;
  assert.equal(code, -32042);
  await enter(data.elicitations[0].url, keys.first, "one");
  await until(async () => (await session.ask(whoami())).result?.content[0].text.startsWith("one "), "the call to work");
});

test("a link works only for its caller, and a form only for its sign-in", async (t) => {
  const { origin, issuer, keys } = await start(t, OWN);
  const ask = await DOORS["a session"](origin, keyed(keys.first));
  const [link, visitor] = [/http\S+/.exec(textOf(await ask(whoami())))[0], new Visitor()];
  const page = await visitor.open(await visitor.signIn(link, keys.second));
  assert.deepEqual([page.status, page.text.includes('name="secret'), page.text.includes("made for somebody else")], [403, false, true]);
  const own = await visitor.open(`${issuer}/connections`);
  assert.equal((await visitor.submit(own, { token: "wrong", "secret.TOKEN": "a" })).status, 403);
  assert.equal((await visitor.submit(own, { "secret.TOKEN": "a\nb" })).status, 400);
  assert.equal((await visitor.submit(own, { "secret.TOKEN": "a" })).status, 303);
  assert.deepEqual(await names(ask), ["own__connect"]);
  const copy = new Visitor();
  visitor.cookies.forEach((value, name) => copy.cookies.set(name, value));
  await visitor.submit(own, { action: "sign-out" });
  assert.doesNotMatch((await copy.open(`${issuer}/connections`)).text, /Signed in/);
});

test("a process ends with its connection or its key, and a new key of that name inherits nothing", async (t) => {
  const { origin, issuer, keys, home, bridge } = await start(t, OWN, ["--servers", "list.json"]);
  const [link, base] = [`${issuer}/connections/own`, `${origin}/servers/own`];
  for (const end of [() => submit(link, keys.first, { action: "disconnect" }), () => run(home, "keys", "revoke", "first")]) {
    await enter(link, keys.first, "a-private-token");
    const ask = await DOORS["a session"](base, keyed(keys.first));
    const pid = await until(async () => /token (\d+)/.exec(JSON.stringify(await ask(whoami(""))))?.[1], "the process");
    await end();
    await until(() => !existsSync(`/proc/${pid}`), "the process to end");
  }
  const key = run(home, "keys", "add", "first");
  await bridge.logged(/the key of first is now accepted/);
  assert.deepEqual(await names(await DOORS["a session"](base, keyed(key))), ["connect"]);
  const files = readdirSync(home.path("store"), { recursive: true }).map((name) => home.path(`store/${name}`)).filter((path) => statSync(path).isFile());
  assert.doesNotMatch(files.map((path) => readFileSync(path, "utf8") + Buffer.from(readFileSync(path, "utf8"), "base64url")).join() + bridge.stderr, /a-private-token/);
});

test("roles hide such a server, --max-isolated bounds its instances, and a stop ends them", async (t) => {
  const access = "roles: { all: { allow: ['*'] }, demo: { allow: ['demo/*'] } }\ncallers: { first: [all], second: [demo], third: [all] }";
  const { origin, issuer, keys, home, bridge } = await start(t, OWN, [...MERGED, "--access", "access.yaml", "--max-isolated", "1"], { "access.yaml": access });
  keys.third = run(home, "keys", "add", "third");
  await bridge.logged(/the key of third/);
  const [link, open, visitor] = [`${issuer}/connections/own`, (name) => DOORS["a session"](origin, keyed(keys[name])), new Visitor()];
  assert.deepEqual([await names(await open("second")), (await visitor.open(await visitor.signIn(link, keys.second))).status], [[], 404]);
  for (const name of ["first", "third"]) await enter(link, keys[name], name);
  const pid = textOf(await (await open("first"))(whoami())).split(" ")[1];
  assert.match((await (await open("third"))(whoami())).error.message, /--max-isolated/);
  bridge.child.kill("SIGTERM");
  await bridge.exited();
  assert.ok(!existsSync(`/proc/${pid}`));
});

test("a secret in a header goes to its URL alone, and another replica uses it too", async (t) => {
  const script = (exchange) => exchange.subject === "whoami" && exchange.json(textResult(exchange.message, `${exchange.headers["x-token"]} ${exchange.headers.authorization}`));
  const [remote, other] = [await Remote.start(t, { script }), await Remote.start(t, { script })];
  const entry = ({ url }) => ({ url, headers: { "X-Token": "pat ${caller:TOKEN}" } });
  const { issuer, keys, home } = await start(t, entry(remote), MERGED, { "moved.json": { mcpServers: { own: entry(other) } } });
  const at = async (list) => DOORS["a session"]((await serve(t, [...LOGIN, "--merge", "--servers", list], home.options())).origin, keyed(keys.first));
  const replica = await at("list.json");
  assert.deepEqual([await names(replica), remote.connections.length], [["own__connect"], 0]);
  await enter(`${issuer}/connections/own`, keys.first, "one");
  await until(async () => textOf(await replica(whoami())) === "pat one undefined", "the other replica to use it");
  assert.deepEqual(await names(await at("moved.json")), ["own__connect"]);
});

test("a secret that the server refuses leads back to the page", async (t) => {
  const remote = await Remote.start(t, { script: (exchange) => exchange.reply(401) });
  const { origin, issuer, keys } = await start(t, { url: remote.url, headers: { Authorization: "Bearer ${caller:TOKEN}" } });
  await enter(`${issuer}/connections/own`, keys.first, "mistyped");
  const ask = await DOORS["a session"](origin, keyed(keys.first));
  assert.match((await ask(whoami())).error.message, /refuses your secret \(401\); enter another at http:\S+connections\/own/);
});

async function guarded(t, fault = () => false) {
  const provider = await CodeIssuer.start(t);
  const remote = await Remote.start(t, {
    script(exchange) {
      if (exchange.request.url.startsWith("/.well-known/oauth-protected")) return exchange.json({ resource: remote.url, authorization_servers: [provider.url] });
      exchange.user = provider.accessTokens.get(exchange.headers.authorization?.slice(7));
      if (!exchange.user) return exchange.reply(401, { "www-authenticate": "Bearer" });
      return exchange.subject === "whoami" && (fault(exchange, provider, remote) || exchange.json(textResult(exchange.message, exchange.user)));
    },
  });
  const served = await start(t, { url: remote.url, credentials: "caller" });
  const begin = (name) => submit(`${served.issuer}/connections/own`, served.keys[name], { action: "connect" });
  const connect = async (name) => {
    const { visitor, location } = await begin(name);
    assert.equal((await visitor.open(provider.approve(location, name))).status, 303);
    return DOORS["a session"](served.origin, bearer(await (await OAuthClient.register(served.issuer)).logIn(served.keys[name])));
  };
  return { ...served, provider, remote, begin, connect };
}

test("two callers reach one upstream at once, under faults, and it never sees one's token on the other's call", async (t) => {
  let count = 0;
  const { provider, remote, connect } = await guarded(t, (exchange, provider, remote) => {
    if (++count % 23 === 0) provider.accessTokens.clear();
    if (count % 41 === 0) remote.sessions.clear();
    return count % 17 === 0 ? exchange.reset() : count % 29 === 0 && exchange.reply(500);
  });
  const work = async (ask, name) => {
    for (let good = 0; good < 25; ) {
      const answer = await ask(callTool(crypto.randomUUID(), "own__whoami", { from: name }));
      if (answer.result) assert.equal(textOf(answer), name, `call ${good++}`);
    }
  };
  const asks = { first: await connect("first"), second: await connect("second") };
  await Promise.all(Object.entries(asks).flatMap(([name, ask]) => [1, 2, 3, 4].map(() => work(ask, name))));
  assert.deepEqual(remote.received("whoami").filter(({ user, message }) => user && user !== message.params.arguments.from), []);
  assert.ok(remote.all.every(({ headers }) => !JSON.stringify(headers).includes("mcpb_")));
  assert.ok(provider.refreshes >= 4);
  assert.equal(provider.refusedRefreshes, 0);
});

test("a login that was begun by another, or answered by another issuer, connects nobody", async (t) => {
  const { provider, begin, bridge } = await guarded(t);
  const [attacker, victim] = [await begin("first"), await begin("second")];
  assert.equal((await victim.visitor.open(provider.approve(attacker.location, "second"))).status, 400);
  const mixed = provider.approve(victim.location, "second");
  mixed.searchParams.set("iss", "https://other.example");
  assert.doesNotMatch((await victim.visitor.open(mixed)).text, /other\.example/);
  await bridge.logged(/names another issuer/);
  assert.ok(!provider.asked.includes("/token"));
});

test("a login that its issuer has ended leads to the page again, and disconnecting revokes one", async (t) => {
  const { provider, connect, issuer, keys } = await guarded(t);
  const ask = await connect("first");
  assert.equal(textOf(await ask(whoami())), "first");
  for (const tokens of [provider.accessTokens, provider.refreshTokens]) tokens.clear();
  assert.match(JSON.stringify(await ask(whoami())), /connect again at http:\S+connections\/own\?for=/);
  await until(async () => (await names(ask))[0] === "own__connect", "the server to be disconnected");
  await connect("first");
  assert.equal(provider.refreshTokens.size, 1);
  await submit(`${issuer}/connections/own`, keys.first, { action: "disconnect" });
  assert.equal(provider.refreshTokens.size, 0);
});

test("a spell of 401s disconnects nobody", async (t) => {
  let isRefusing = true;
  const ask = await (await guarded(t, (exchange) => isRefusing && exchange.reply(401, { "www-authenticate": "Bearer" }))).connect("first");
  assert.ok((await ask(whoami())).error);
  isRefusing = false;
  await until(async () => (await ask(whoami())).result?.content[0].text === "first", "the call to work");
});

for (const [own, args, reason] of [
  [OWN, ["serve", "--port", "0", ...LOGIN, "--sandbox", "--allow-read", "."], /may read the store/],
  [OWN, ["serve", "--port", "0"], /works only under `serve --login`/],
  [OWN, ["connect"], /works only under `serve --login`/],
  [OWN, ["connect", "--merge"], /works only under `serve --login`/],
  [{ ...DEMO, credentials: "Caller" }, ["serve", "--port", "0", ...LOGIN], /name each caller's secret/],
  [{ ...DEMO, credentials: "mine" }, ["serve", "--port", "0", ...LOGIN], /caller or shared/],
  [{ ...DEMO, args: ["${caller:A}"] }, ["serve", "--port", "0", ...LOGIN], /only in `env` or `headers`/],
  [{ url: "https://a.example/", credentials: "caller", headers: { Authorization: "a" } }, ["serve", "--port", "0", ...LOGIN], /would take the place/],
]) {
  test(`${args.join(" ")} refuses such an entry: ${reason.source}`, async (t) => {
    const { code, stderr } = await runToEnd(t, [...args, "--servers", "list.json"], new Home(t, { "list.json": { mcpServers: { own } } }).options());
    assert.equal(code, 2);
    assert.match(stderr, reason);
  });
}
