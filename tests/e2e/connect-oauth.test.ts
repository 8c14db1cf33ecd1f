// Logins that go wrong, take long or are shared. The specification's own cases are under conformance/.
import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Authority, echoes, loginPage, NO_BROWSER, PROMPT_BROWSER, refusal } from "../support/authority.ts";
import { listen } from "../support/bridge.ts";
import { freePort } from "../support/edge.ts";
import { post } from "../support/http-client.ts";
import { Code, echo, initialize, INITIALIZED, textOf } from "../support/messages.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { until } from "../support/wait.ts";

test("requests wait for a person, past every time-out, and then go on", async (t) => {
  const authority = await Authority.start(t);
  const client = authority.connect(["--init-timeout", "0.5", "--timeout", "0.5", "--retry-for", "0", "--silent"], NO_BROWSER);
  for (const message of [initialize(), INITIALIZED, echo(1, "a"), echo(2, "b")]) client.send(message);
  const url = await loginPage(client);
  // Nothing shows that a time-out has passed without effect.
  await sleep(1200);
  assert.equal((await fetch(`${url.searchParams.get("redirect_uri")}?state=guessed&code=a-code`)).status, 400);
  assert.match(await (await fetch(url)).text(), /You are logged in/);
  assert.deepEqual([textOf(await client.answer(1)), textOf(await client.answer(2))], ["a", "b"]);
});

test("login stores tokens for the owner alone, by account, and logout revokes them", async (t) => {
  const authority = await Authority.start(t);
  const { code, stderr } = await authority.run("login", "--log-level", "debug");
  assert.equal(code, 0);
  assert.doesNotMatch(stderr, /-secret-/);
  assert.deepEqual([authority.store, ...authority.storedFiles()].map((path) => statSync(path).mode & 0o777), [0o700, 0o600]);
  await echoes(await authority.connect([], NO_BROWSER).handshake());
  await echoes(await authority.connect(["--account", "work"]).handshake());
  assert.deepEqual([authority.grants.length, authority.storedFiles().length], [2, 2]);
  assert.match((await authority.run("logout")).stderr, /logged out/);
  assert.deepEqual([authority.storedFiles().length, [...authority.refreshTokens]], [1, ["refresh-secret-4"]]);
  assert.match((await authority.run("logout")).stderr, /not logged in/);
});

test("the first format of the store is read", async (t) => {
  const authority = await Authority.start(t);
  await authority.run("login");
  const { origin, url } = authority;
  const tokens = { access_token: "stale", refresh_token: "from-version-1", logged_in_at: 1, issued_at: 1, expires_at: 2 };
  const login = { issuer: origin, token_endpoint: `${origin}/token`, reach: "machine", resource: url, scopes: [], client: { client_id: "registered" }, tokens };
  writeFileSync(authority.storedFiles()[0], JSON.stringify({ format: "mcp-bridge-tokens", version: 1, server: url, login }));
  authority.refreshTokens.add(tokens.refresh_token);
  await echoes(await authority.connect([], NO_BROWSER).handshake());
});

for (const [name, content, isReplaced] of [
  ["damaged", '{"format":"mcp-bridge-tokens","version":1,"login":{"tok', true],
  ["of a later version", '{"format":"mcp-bridge-tokens","version":2}', false],
]) {
  test(`a store that is ${name} means a new login`, async (t) => {
    const authority = await Authority.start(t);
    await authority.run("login");
    const [file] = authority.storedFiles();
    writeFileSync(file, content);
    const client = await authority.connect().handshake();
    await client.bridge.logged(/a new login is needed/);
    assert.deepEqual([authority.grants.length, readFileSync(file, "utf8") !== content], [2, isReplaced]);
  });
}

test("copies share each refresh, so a rotated token is never used twice", async (t) => {
  const authority = await Authority.start(t);
  const copies = await Promise.all([1, 2, 3, 4, 5].map(() => authority.connect().handshake()));
  for (const id of [1, 2]) {
    authority.accessTokens.clear();
    await Promise.all(copies.map((copy) => echoes(copy, id)));
  }
  assert.deepEqual(authority.grants, ["authorization_code", "refresh_token", "refresh_token"]);
});

test("a copy that is killed during its login leaves neither its lock nor its port", async (t) => {
  const authority = await Authority.start(t);
  const client = ["--static-oauth-client-info", '{"client_id":"fixed"}'];
  const first = authority.connect(client, NO_BROWSER);
  first.send(initialize());
  const { port } = new URL((await loginPage(first)).searchParams.get("redirect_uri"));
  const second = authority.connect([port, ...client]);
  second.send(initialize());
  await second.bridge.logged(/another copy of the bridge is logging in/);
  first.bridge.child.kill("SIGKILL");
  assert.ok((await second.answer("init")).result);
});

for (const outage of [503, 403, 404, [400, { error: "temporarily_unavailable" }]]) {
  test(`an issuer that answers ${JSON.stringify(outage)} for a while costs no login`, async (t) => {
    const authority = await Authority.start(t);
    const client = await authority.connect(["--retry-for", "20"]).handshake();
    await echoes(client);
    Object.assign(authority, { outage }).accessTokens.clear();
    assert.match((await authority.run("doctor")).stdout, /authorization server is down/);
    const tries = authority.forms.length;
    client.send(echo(2, "later"));
    await until(() => authority.forms.length > tries, "a refresh that meets the outage");
    authority.outage = undefined;
    assert.equal(textOf(await client.answer(2)), "later");
    assert.deepEqual(authority.grants, ["authorization_code", "refresh_token"]);
  });
}

test("a token endpoint that has moved costs no login", async (t) => {
  const authority = await Authority.start(t);
  await authority.run("login");
  Object.assign(authority, { tokenPath: "/moved", metadata: { token_endpoint: `${authority.origin}/moved` } }).accessTokens.clear();
  await echoes(await authority.connect([], NO_BROWSER).handshake());
});

test("a refresh that is under way at the exit is stored", async (t) => {
  const authority = await Authority.start(t);
  const client = await authority.connect(["--drain-timeout", "0"]).handshake();
  // Longer than the exit would take. Nothing shows that the bridge is waiting for the refresh.
  Object.assign(authority, { delay: sleep(3500) }).accessTokens.clear();
  client.send(echo(1, "a"));
  await until(() => authority.grants.includes("refresh_token"), "a refresh");
  client.bridge.child.kill("SIGTERM");
  await client.bridge.exited();
  assert.ok(readFileSync(authority.storedFiles()[0], "utf8").includes([...authority.refreshTokens][0]));
});

test("a scope that the issuer has retired is not asked for again", async (t) => {
  const authority = await Authority.start(t);
  for (const scope of ["first", "second"]) {
    authority.resource = { scopes_supported: [scope] };
    await authority.run("login");
  }
  authority.accessTokens.clear();
  authority.refreshTokens.clear();
  Object.assign(authority, { resource: { scopes_supported: ["third"] }, error: { error: "invalid_scope" } });
  assert.match((await refusal(authority.connect())).message, /invalid_scope/);
  authority.error = undefined;
  await authority.connect().handshake();
  assert.deepEqual(authority.visits.map((query) => query.get("scope")), ["first", "second", "second third", "third"]);
});

test("a registered redirect is sent as it was written", async (t) => {
  const [authority, redirect] = [await Authority.start(t), `http://localhost:${await freePort()}`];
  const { code } = await authority.run("login", "--static-oauth-client-info", JSON.stringify({ client_id: "mine", redirect_uris: [redirect] }));
  assert.deepEqual([code, authority.visits[0].get("redirect_uri")], [0, redirect]);
});

test("the device flow shows its code, and polls until it is entered", async (t) => {
  const authority = await Authority.start(t);
  const client = authority.connect(["--device-code"]);
  client.send(initialize());
  await client.bridge.logged(/\/device on any device, and enter the code WXYZ-1234/);
  authority.isDeviceApproved = true;
  assert.ok((await client.answer("init")).result);
  assert.deepEqual(authority.grants, ["device_code"]);
});

test("a client's secret comes from a file and the environment, and is not stored", async (t) => {
  const authority = await Authority.start(t);
  const file = scratchFile(t, '\ufeff{\r\n  "Client_ID": "robot", // ours\r\n  "client_secret": "${KEY}",\r\n}');
  await echoes(await authority.connect(["--client-credentials", "--static-oauth-client-info", `@${file}`], { KEY: 'kept"out' }).handshake());
  assert.deepEqual(authority.grants, ["client_credentials"]);
  assert.doesNotMatch(readFileSync(authority.storedFiles()[0], "utf8"), /kept/);
});

test("the other flags of mcp-remote shape the login", async (t) => {
  const authority = await Authority.start(t);
  const client = authority.connect(["--resource", "https://api.example/", "--static-oauth-client-metadata", '{"scope":"a b"}', "--auth-timeout", "1"], NO_BROWSER);
  client.send(initialize());
  const { searchParams } = await loginPage(client);
  assert.deepEqual(["resource", "scope"].map((name) => searchParams.get(name)), ["https://api.example/", "a b"]);
  const { error } = await client.answer("init");
  assert.equal(error.code, Code.unauthorized);
  assert.match(error.message, /--auth-timeout/);
});

test("a refusal reaches the client and the page, as text", async (t) => {
  const authority = await Authority.start(t);
  authority.error = { error: "access_denied", error_description: "<script>no</script>" };
  const client = authority.connect([], NO_BROWSER);
  client.send(initialize());
  assert.match(await (await fetch(await loginPage(client))).text(), /The login failed.*&lt;script&gt;no/);
  assert.match((await client.answer("init")).error.message, /access_denied/);
});

test("a server that refuses every token causes one login, and not a loop", async (t) => {
  const authority = await Authority.start(t);
  authority.token = { access_token: "never-good" };
  assert.equal((await refusal(authority.connect())).code, Code.unauthorized);
  assert.deepEqual(authority.grants.filter((kind) => kind === "authorization_code"), ["authorization_code"]);
});

for (const [name, change, cause] of [
  ["a login page that is a file", { metadata: { authorization_endpoint: "file:///dev/null" } }, /neither https nor loopback/],
  ["a login page that is a script", { metadata: { authorization_endpoint: "javascript:void(0)" } }, /neither https nor loopback/],
  ["no PKCE", { metadata: { code_challenge_methods_supported: ["plain"] } }, /PKCE/],
  ["a token for another resource", { resource: { resource: "https://other.example/mcp" } }, /another resource/],
  ["no registration", { metadata: { registration_endpoint: undefined } }, /--static-oauth-client-info/],
]) {
  test(`${name} is refused before any browser starts`, async (t) => {
    const [authority, mark] = [Object.assign(await Authority.start(t), change), join(scratchDir(t), "mark")];
    assert.match((await refusal(authority.connect([], { BROWSER: `sh -c 'touch ${mark}'` }))).message, cause);
    assert.equal(existsSync(mark), false);
  });
}

test("the login page's URL is one argument, which no shell reads", async (t) => {
  const [authority, folder] = [await Authority.start(t), scratchDir(t)];
  authority.metadata = { authorization_endpoint: `${authority.origin}/authorization?a=$(touch\${IFS}${folder}/mark);b` };
  await echoes(await authority.connect([], { BROWSER: `${PROMPT_BROWSER.BROWSER} --globoff` }).handshake());
  assert.equal(existsSync(join(folder, "mark")), false);
});

test("a token goes only to its own server", async (t) => {
  const [own, other] = [await Authority.start(t), await Authority.start(t)];
  await own.run("login");
  other.store = own.store;
  other.error = { error: "access_denied" };
  await refusal(other.connect());
  assert.deepEqual(new Set(other.offered), new Set([undefined]));
});

test("a key of the user's own starts no login, and a login is not lent to any web page", async (t) => {
  const authority = await Authority.start(t);
  assert.equal((await refusal(authority.connect(["--auth", "Bearer wrong"]))).code, Code.unauthorized);
  assert.deepEqual(authority.grants, []);
  await authority.run("login");
  const through = async (...flags) => post((await listen(t, ["connect", authority.url, ...flags], { env: { MCP_BRIDGE_TOKEN_DIR: authority.store } })).url, initialize()).answer("init");
  assert.ok((await through()).result);
  const { code, message } = (await through("--cors")).error;
  assert.equal(code, Code.unauthorized);
  assert.match(message, /--api-key/);
});
