// `serve --login`: codes, tokens and the store.
import assert from "node:assert/strict";
import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import { audited } from "../support/audit.ts";
import { Bridge, runToEnd, serve } from "../support/bridge.ts";
import { post, Session } from "../support/http-client.ts";
import { bearer, LOGIN, OAuthClient, stage, Visitor } from "../support/login.ts";
import { echo, initialize, textOf } from "../support/messages.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { run } from "../support/team.ts";
import { until } from "../support/wait.ts";

const statusOf = async (url, tokens) => (await post(url, initialize(), bearer(tokens)).done()).status;
const stored = (home) => readdirSync(home.path("store"), { recursive: true }).map((name) => home.path(`store/${name}`)).filter((path) => statSync(path).isFile());

test("a refusal leads to the metadata, and a login to a token that has its caller's roles", async (t) => {
  const access = "roles: { reader: { allow: ['*/echo'] } }\ncallers: { first: [reader] }";
  const { url, issuer, keys, home } = await stage(t, ["--demo", "--access", "access.yaml", "--audit", "audit.jsonl"], { "access.yaml": access });
  const { status, headers } = await post(url, initialize()).done();
  const resource = await (await fetch(/resource_metadata="(.*?)"/.exec(headers["www-authenticate"])[1])).json();
  assert.deepEqual([status, resource.resource, resource.authorization_servers], [401, url, [issuer]]);
  const metadata = await (await fetch(`${issuer}/.well-known/oauth-authorization-server`)).json();
  assert.deepEqual([metadata.issuer, metadata.code_challenge_methods_supported], [issuer, ["S256"]]);

  const client = await OAuthClient.register(issuer);
  const answer = (await new Visitor().signIn(client.page({ resource: url }), ` ${keys.first}\r\n`)).searchParams;
  assert.deepEqual([answer.get("state"), answer.get("iss")], ["a state", issuer]);
  const session = await Session.open(url, { headers: bearer(await client.redeem(answer.get("code"), { resource: url })) });
  assert.equal(textOf(await session.ask(echo(1, "hello"))), "hello");
  assert.deepEqual((await session.ask({ jsonrpc: "2.0", id: 2, method: "tools/list" })).result.tools.map(({ name }) => name), ["echo"]);
  await audited(home.path("audit.jsonl"), { event: "login", caller: "first", client: "A client", outcome: "ok" });
  await assert.rejects(client.code(keys.second), /second has no role here/);
  await assert.rejects(client.code("mcpb_wrong"), /that key is not known/);
});

test("a stolen code is of no use, and a code that is used twice ends its tokens", async (t) => {
  const { url, issuer, keys } = await stage(t);
  const [client, thief] = [await OAuthClient.register(issuer), await OAuthClient.register(issuer)];
  const code = await client.code(keys.first, { resource: url });
  const attempts = [thief.redeem(code), ...[{ code_verifier: "w".repeat(43) }, { redirect_uri: "https://client.example/other" }, { resource: issuer }].map((wrong) => client.redeem(code, wrong))];
  assert.deepEqual((await Promise.all(attempts)).map(({ error }) => error), Array(4).fill("invalid_grant"));
  assert.equal((await client.redeem(code, { code_verifier: undefined })).error, "invalid_request");
  const tokens = await client.redeem(code);
  assert.equal(await statusOf(url, tokens), 200);
  assert.equal((await client.redeem(code)).error, "invalid_grant");
  assert.deepEqual([await statusOf(url, tokens), (await client.refresh(tokens)).error], [401, "invalid_grant"]);
});

test("refresh tokens rotate, and the reuse of any earlier one ends the family alone", async (t) => {
  const { url, issuer, keys } = await stage(t);
  const client = await OAuthClient.register(issuer);
  const [oldest, other] = [await client.logIn(keys.first), await client.logIn(keys.first)];
  let newest = oldest;
  for (let round = 0; round < 8; round++) newest = await client.refresh(newest);
  assert.equal((await (await OAuthClient.register(issuer)).refresh(newest)).error, "invalid_grant");
  assert.equal((await client.refresh({ refresh_token: newest.access_token })).error, "invalid_grant");
  assert.deepEqual([await statusOf(url, newest), await statusOf(url, { access_token: newest.refresh_token })], [200, 401]);
  assert.equal((await client.refresh(oldest)).error, "invalid_grant");
  assert.deepEqual([await statusOf(url, newest), (await client.refresh(newest)).error, await statusOf(url, other)], [401, "invalid_grant", 200]);
  const raced = await Promise.all([1, 2, 3, 4].map(() => client.refresh(other)));
  assert.equal(raced.filter(({ status }) => status === 200).length, 1);
});

test("under --login-refresh-grace, parallel refreshes get one successor, and an older token still ends the family", async (t) => {
  const { url, issuer, keys } = await stage(t, ["--demo", "--login-refresh-grace", "60"]);
  const client = await OAuthClient.register(issuer);
  const oldest = await client.logIn(keys.first);
  const raced = await Promise.all([1, 2, 3].map(() => client.refresh(oldest)));
  assert.deepEqual([new Set(raced.map(({ refresh_token }) => refresh_token)).size, await Promise.all(raced.map((tokens) => statusOf(url, tokens)))], [1, [200, 200, 200]]);
  const newest = await client.refresh(raced[0]);
  assert.deepEqual([(await client.refresh(oldest)).error, await statusOf(url, newest)], ["invalid_grant", 401]);
});

test("a form works behind a proxy that rewrites Host, and --rate-limit holds for the pages", async (t) => {
  const { origin, keys } = await stage(t, ["--demo", "--public-host", "mcp.example", "--rate-limit", "5"]);
  const [visitor, page] = [new Visitor(), `${origin}/connections`];
  assert.equal((await visitor.submit(await visitor.open(page), { key: keys.first }, { origin: "https://mcp.example" })).status, 303);
  await until(async () => (await visitor.open(page)).status === 429, "the limit");
});

test("either token can be revoked, by its own client", async (t) => {
  const { url, issuer, keys } = await stage(t);
  const client = await OAuthClient.register(issuer);
  for (const kind of ["access_token", "refresh_token"]) {
    const tokens = await client.logIn(keys.first);
    await (await OAuthClient.register(issuer)).post("revoke", { token: tokens[kind] });
    assert.equal(await statusOf(url, tokens), 200);
    assert.equal((await client.post("revoke", { token: tokens[kind] })).status, 200);
    assert.deepEqual([await statusOf(url, tokens), (await client.refresh(tokens)).error], [401, "invalid_grant"]);
  }
});

test("an access token expires, and so does the whole login", async (t) => {
  const { url, issuer, keys } = await stage(t, ["--demo", "--login-token-lifetime", "1", "--login-lifetime", "8"]);
  const client = await OAuthClient.register(issuer);
  let tokens = await client.logIn(keys.first);
  await until(async () => (await statusOf(url, tokens)) === 401, "the token to expire");
  assert.equal((tokens = await client.refresh(tokens)).status, 200);
  await until(async () => (tokens = await client.refresh(tokens)).error === "invalid_grant", "the login to end");
});

test("a token is good only at its resource", async (t) => {
  const { origin, issuer, keys } = await stage(t, ["--merge", "--servers", "list.json"], { "list.json": { mcpServers: { a: DEMO, b: DEMO } } });
  const client = await OAuthClient.register(issuer);
  const tokens = await client.logIn(keys.first, { resource: `${origin}/servers/a/mcp` });
  assert.deepEqual(await Promise.all(["/servers/a", "/servers/b", ""].map((path) => statusOf(`${origin}${path}/mcp`, tokens))), [200, 401, 401]);
  assert.equal((await client.refresh(tokens, { resource: `${origin}/mcp` })).error, "invalid_grant");
  assert.match((await new Visitor().open(client.page({ resource: "https://other.example/mcp" }))).text, /error=invalid_target/);
  assert.equal(await statusOf((await stage(t)).url, await client.logIn(keys.first)), 401);
});

test("revoking a key ends its tokens and its sign-in, and a new key of that name has neither", async (t) => {
  const { url, issuer, keys, home, bridge } = await stage(t);
  const [client, visitor] = [await OAuthClient.register(issuer), new Visitor()];
  const tokens = await client.redeem((await visitor.signIn(client.page(), keys.first)).searchParams.get("code"));
  const stream = await (await Session.open(url, { headers: bearer(tokens) })).stream().opened();
  assert.ok([...visitor.cookies.keys()].every((name) => !name.includes("session")), "a loopback client would get it");
  assert.match((await visitor.open(await visitor.signIn(`${issuer}/connections`, keys.first))).text, /Signed in as <strong>first/);
  run(home, "keys", "revoke", "first");
  await stream.done();
  run(home, "keys", "add", "first");
  await bridge.logged(/the key of first is now accepted/);
  assert.deepEqual([await statusOf(url, tokens), (await client.refresh(tokens)).error], [401, "invalid_grant"]);
  assert.doesNotMatch((await visitor.open(`${issuer}/connections`)).text, /Signed in/);
});

test("each token that was handed out works after kill -9, and none is in the store or the log", async (t) => {
  const { url, issuer, keys, home, bridge, port } = await stage(t, ["--demo", "--log-level", "debug"]);
  const [client, given] = [await OAuthClient.register(issuer), []];
  const work = async () => {
    for (;;) given.push(await client.logIn(keys.first));
  };
  const workers = Promise.allSettled([work(), work(), work()]);
  await until(() => given.length >= 10, "logins");
  bridge.child.kill("SIGKILL");
  await Promise.all([workers, bridge.exited()]);
  await new Bridge(t, ["serve", "--port", String(port), ...LOGIN, "--demo"], home.options()).logged(/listening/);
  for (const tokens of given) assert.deepEqual([await statusOf(url, tokens), (await client.refresh(tokens)).status], [200, 200]);
  const kept = bridge.stderr + stored(home).map((path) => path + readFileSync(path, "latin1")).join();
  assert.doesNotMatch(kept, /mcpb_|client\.example/);
  assert.deepEqual(stored(home).filter((path) => statSync(path).mode & 0o077), []);
});

test("replicas that share a store finish each other's logins, and see each other's revocations", async (t) => {
  const flags = ["--demo", "--public-host", "mcp.example"];
  const { origin, keys, home } = await stage(t, flags);
  const other = await serve(t, [...LOGIN, ...flags], home.options());
  const here = await OAuthClient.register(origin);
  const there = new OAuthClient(other.origin, here.id);
  assert.match((await new Visitor().open(here.page())).headers.get("set-cookie"), /^__Host-.*; HttpOnly; SameSite=Lax; Secure$/);
  const tokens = await there.redeem(await here.code(keys.first, { resource: "https://mcp.example/mcp" }));
  assert.equal(await statusOf(`${origin}/mcp`, tokens), 200);
  await there.post("revoke", { token: tokens.refresh_token });
  await until(async () => (await statusOf(`${origin}/mcp`, tokens)) === 401, "the revocation to show");
});

test("a store opens only with its key and its version, and a server does not get the key", async (t) => {
  const [home, env] = [new Home(t), { MCP_BRIDGE_LOGIN_STORE_KEY: "k".repeat(32) }];
  run(home, "keys", "add", "first");
  const { bridge } = await serve(t, [...LOGIN, "--", "sh", "-c", 'echo "key: $MCP_BRIDGE_LOGIN_STORE_KEY." >&2; cat'], home.options(env));
  await bridge.logged(/key: \./);
  const refusal = async (env) => (await runToEnd(t, ["serve", "--port", "0", ...LOGIN, "--demo"], home.options(env))).stderr;
  assert.match(await refusal({}), /its key is not in the folder; give it with --login-store-key/);
  assert.match(await refusal({ MCP_BRIDGE_LOGIN_STORE_KEY: "x".repeat(32) }), /it has another key/);
  assert.match(await refusal({ MCP_BRIDGE_LOGIN_STORE_KEY: "short" }), /needs 32 random characters/);
  home.write({ "store/store.json": { format: "mcp-bridge-store", version: 2 } });
  assert.match(await refusal(env), /it has version 2/);
  chmodSync(home.path("store"), 0o777);
  assert.match(await refusal(env), /another user can write/);
});

for (const [flags, reason] of [
  [["--login"], /needs a way to sign in/],
  [[...LOGIN, "--host", "0.0.0.0"], /needs HTTPS beyond loopback/],
  [["--login", "--login-issuer", "https://id.example", "--login-client-id", "1"], /give --access, or confirm with --login-admit-all/],
  [["--login", "--login-issuer", "http://id.example", "--login-client-id", "1"], /expected an https URL/],
  [[...LOGIN, "--oauth-issuer", "https://id.example"], /cannot be used with/],
]) {
  test(`${flags.join(" ")} does not start`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", "--demo", ...flags]);
    assert.equal(code, 2);
    assert.match(stderr, reason);
  });
}
