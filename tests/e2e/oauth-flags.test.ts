// The flags that shape a login, most of them mcp-remote's, and the address that the browser comes back to.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Authority, echoes, loginPage, NO_BROWSER, PROMPT_BROWSER, refusal, registered } from "../support/authority.ts";
import { initialize } from "../support/messages.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const ROBOT = ["--client-credentials", ...registered({ client_secret: "kept" })];
const ports = (authority) => authority.asked("redirect_uri").map((uri) => Number(new URL(uri).port));
/** How mcp-remote derives its port. */
const portFor = (...parts) => 3335 + (createHash("md5").update(parts.join("|")).digest().readUInt16BE() % 45816);

/** Starts a login, and leaves the browser's part to the test. */
async function begin(authority, flags = []) {
  const client = authority.connect(flags, NO_BROWSER);
  client.send(initialize());
  return { client, page: await loginPage(client) };
}

/** Leaves of a stored login only what the first release wrote. */
function asOfFirstRelease(file) {
  const later = ["pending", "issuer_alias", "redirect_uri", "failed_refreshes", "is_consent_futile", "made_by", "id_token"];
  writeFileSync(file, JSON.stringify(JSON.parse(readFileSync(file, "utf8")), (name, value) => (later.includes(name) ? undefined : value)));
}

for (const [name, flags] of [["a registration", []], ["a client of the user's", registered({ client_secret: "kept-out" })]]) {
  test(`with ${name}, a tab completes its login after the copy that opened it was replaced`, async (t) => {
    const authority = await Authority.start(t);
    const first = await begin(authority, flags);
    first.client.bridge.child.kill("SIGKILL");
    await first.client.bridge.exited();
    assert.doesNotMatch(readFileSync(authority.storedFiles()[0], "utf8"), /kept-out/);
    authority.routes["/registration"] = [500, {}];
    const second = await begin(authority, flags);
    assert.match(await (await fetch(first.page)).text(), /You are logged in/);
    assert.ok((await second.client.answer("init")).result);
    assert.equal(JSON.parse(readFileSync(authority.storedFiles()[0], "utf8")).pending, null);
  });
}

test("an open tab is not taken over for other scopes, or after its time", async (t) => {
  const [authority, states] = [await Authority.start(t), new Set()];
  for (const change of [() => {}, () => (authority.resource = { scopes_supported: ["a"] }), age]) {
    change();
    const { client, page } = await begin(authority);
    states.add(page.searchParams.get("state"));
    client.bridge.child.kill("SIGKILL");
    await client.bridge.exited();
  }
  assert.equal(states.size, 3);

  function age() {
    const [file] = authority.storedFiles();
    writeFileSync(file, readFileSync(file, "utf8").replace(/"started_at": \d+/, `"started_at": ${Date.now() - 601_000}`));
  }
});

test("the default port is mcp-remote's, for the headers as they were typed", async (t) => {
  const authority = await Authority.start(t);
  const headers = ["--header", "X-Team:${TEAM}", "--header-file", scratchFile(t, "# ours\r\nA-Key:  one \r\n")];
  await authority.connect([...registered(), ...headers, "--authorize-param", "audience=a"], { ...PROMPT_BROWSER, TEAM: "blue" }).handshake();
  assert.deepEqual(ports(authority), [portFor(authority.url, '{"audience":"a"}', '{"A-Key":"one","X-Team":"${TEAM}"}')]);
});

test("a client that the first release stored keeps its port", async (t) => {
  const [authority, flags] = [await Authority.start(t), [...registered(), "--header", "X-Team: blue"]];
  await authority.run("login", ...flags);
  asOfFirstRelease(authority.storedFiles()[0]);
  for (let time = 0; time < 2; time += 1) await authority.run("login", ...flags);
  assert.deepEqual(ports(authority), [portFor(authority.url, '{"X-Team":"blue"}'), portFor(authority.url), portFor(authority.url)]);
});

test("a registration moves to a free port, and a client of the user's does not", async (t) => {
  const authority = await Authority.start(t);
  await begin(authority, ["--account", "holder"]);
  assert.equal((await authority.run("login")).code, 0);
  assert.notEqual(ports(authority)[0], portFor(authority.url));
  assert.match((await authority.run("login", ...registered())).stderr, /callback port is not free/);
});

test("--callback-path and --auth-success-url change where the browser goes", async (t) => {
  const authority = await Authority.start(t);
  const flags = ["--callback-path", "/custom/back", "--auth-success-url", `${authority.origin}/done`];
  authority.routes["/done"] = [200, "Welcome"];
  authority.error = { error: "access_denied" };
  assert.match(await (await fetch((await begin(authority, flags)).page)).text(), /The login failed/);
  authority.error = undefined;
  const landing = await fetch((await begin(authority, flags)).page);
  assert.deepEqual([landing.url, await landing.text()], [`${authority.origin}/done`, "Welcome"]);
  assert.match(authority.asked("redirect_uri")[1], /^http:\/\/localhost:\d+\/custom\/back$/);
});

test("--authorize-param replaces a parameter, goes to the login page alone, and selects the login", async (t) => {
  const authority = await Authority.start(t);
  authority.metadata = { authorization_endpoint: `${authority.origin}/authorization?policy=a&audience=old` };
  for (const audience of ["a=b&c", "other", "a=b&c"]) await authority.connect(["--authorize-param", `audience=${audience}`]).handshake();
  assert.deepEqual(authority.visits.map((query) => [query.get("policy"), ...query.getAll("audience")]), [["a", "a=b&c"], ["a", "other"]]);
  assert.deepEqual(authority.forms.map((form) => form.has("audience")), [false, false]);
});

test("--token-endpoint takes the place of discovery", async (t) => {
  const [authority, issuer] = [await Authority.start(t), await Authority.start(t)];
  Object.assign(authority, { resource: { resource: "urn:other" }, challenge: { "www-authenticate": 'Bearer scope="jobs"' } });
  issuer.wantsResource = false;
  issuer.onTokens = (tokens) => (authority.accessTokens.add(tokens.access_token), [200, tokens]);
  const client = await authority.connect([...ROBOT, "--token-endpoint", `${issuer.origin}/token`]).handshake();
  await echoes(client);
  authority.accessTokens.clear();
  await echoes(client, 2);
  assert.deepEqual([authority.forms, issuer.forms.map(String)], [[], Array(2).fill("grant_type=client_credentials&scope=jobs")]);
});

test("--issuer-metadata-url beats the issuer that the server names", async (t) => {
  const [authority, named] = [await Authority.start(t), await Authority.start(t)];
  Object.assign(authority, { metadataPath: "/odd.json", resource: { authorization_servers: [named.origin] } });
  await authority.logInAndRefresh(["--issuer-metadata-url", `${authority.origin}/odd.json`]);
  assert.deepEqual(named.visits, []);
});

test("only --allow-http lets a login and its token go over plain http", async (t) => {
  const authority = await Authority.start(t);
  // This leads to the same mock, by an address that is not loopback.
  for (const name of ["origin", "url"]) authority[name] = authority[name].replace("127.0.0.1", "0.0.0.0");
  authority.challenge = { "www-authenticate": `Bearer resource_metadata="${authority.origin}/.well-known/oauth-protected-resource/mcp"` };
  await authority.logInAndRefresh(["--allow-http"]);
  authority.offered.length = 0;
  for (const flags of [[], ["--enable-proxy"], ["--disable-cookies"]]) assert.match((await refusal(authority.connect(flags))).message, /plain http.*--allow-http/);
  assert.deepEqual([new Set(authority.offered), authority.visits.length], [new Set([undefined]), 1]);
});

test("MCP_REMOTE_CONFIG_DIR keeps logins apart, and one of the first release stays where it is", async (t) => {
  const [authority, home] = [await Authority.start(t), scratchDir(t)];
  const connect = (name) => authority.connect([], { ...PROMPT_BROWSER, HOME: home, MCP_BRIDGE_TOKEN_DIR: "", MCP_REMOTE_CONFIG_DIR: name && join(home, name) }).handshake();
  for (const name of ["", "work", "work"]) await connect(name);
  assert.deepEqual([authority.visits.length, existsSync(join(home, "work/mcp-bridge"))], [2, true]);
  asOfFirstRelease(join(home, readdirSync(home, { recursive: true }).find((name) => /tokens.*json$/.test(name))));
  await connect("other");
  assert.equal(authority.visits.length, 2);
});

for (const [flags, cause] of [
  [["--authorize-param", "audience"], /NAME=VALUE/],
  [["--authorize-param", "redirect_uri=http://localhost:1"], /cannot set redirect_uri/],
  [["--callback-path", "callback"], /must look like \/callback/],
  [["--auth-success-url", "javascript:void(0)", "--allow-http"], /--auth-success-url must be https/],
  [["--auth-success-url", "http://0.0.0.0/done"], /--allow-http/],
  [["--auth-success-url", "https://localhost/done?a=b"], /no query/],
  [["--token-endpoint", "https://localhost/token"], /--client-credentials/],
  [[...ROBOT, "--token-endpoint", "https://a:b@localhost/token"], /no user/],
]) {
  test(`${flags.slice(-2).join(" ")} is a usage error`, async (t) => {
    const { code, stderr } = await (await Authority.start(t)).run("login", ...flags);
    assert.equal(code, 2);
    assert.match(stderr, cause);
  });
}
