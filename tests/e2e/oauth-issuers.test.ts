// Logins at mocks of the issuers in use, each of which bends the specification in its own way.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Authority, echoes, NO_BROWSER, refusal, registered } from "../support/authority.ts";
import { Code, echo } from "../support/messages.ts";

const NO_RESOURCE = "--disable-resource-parameter";
const OFFLINE = { resource: { scopes_supported: ["notes"] }, metadata: { scopes_supported: ["offline_access"] } };
const start = async (t, change = {}) => Object.assign(await Authority.start(t), change);
const denial = (error, error_description) => [400, { error, error_description }];
const isRefresh = (form) => form.get("grant_type") === "refresh_token";

/** Lists the issuer under `path`, where it names itself `name`. */
function moveIssuer(authority, path, name, metadataPath = `/.well-known/oauth-authorization-server${path}`) {
  Object.assign(authority, { metadataPath });
  authority.resource = { ...authority.resource, authorization_servers: [authority.origin + path] };
  authority.metadata = { ...authority.metadata, issuer: name };
}

/** Makes a refresh token depend on the last visit to the login page. */
function withholdRefreshToken(authority, isDeserved) {
  authority.onTokens = (tokens, form) => [200, !isRefresh(form) && isDeserved(authority.visits.at(-1)) ? tokens : { ...tokens, refresh_token: undefined }];
}

async function entra(t) {
  const authority = await start(t, { wantsResource: false, token: { scope: "api://app/notes" } });
  authority.resource = { scopes_supported: ["api://app/notes"] };
  authority.metadata = { code_challenge_methods_supported: undefined, registration_endpoint: undefined, scopes_supported: ["openid", "profile", "email", "offline_access"] };
  moveIssuer(authority, "/organizations/v2.0", `${authority.origin}/{tenantid}/v2.0`, "/organizations/v2.0/.well-known/openid-configuration");
  authority.onVisit = (query) => {
    if (query.has("resource")) return { error: "invalid_target", error_description: "AADSTS9010010: The resource parameter doesn't match with the requested scopes." };
    if (query.get("prompt") === "consent") return { error: "access_denied", error_description: "AADSTS90095: Admin consent is required." };
    return { code: "a-code", iss: `${authority.origin}/a-tenant/v2.0` };
  };
  authority.onGrant = (form) => (isRefresh(form) && !form.has("scope") ? denial("invalid_request", "AADSTS90009: The application is requesting a token for itself.") : undefined);
  return authority;
}

test("Entra ID: the error names the flag, and with it the login and the refresh work", async (t) => {
  const authority = await entra(t);
  assert.match((await refusal(authority.connect(registered()))).message, /invalid_target.*--disable-resource-parameter/);
  await authority.logInAndRefresh([...registered(), NO_RESOURCE]);
  assert.deepEqual([authority.asked("code_challenge_method"), authority.asked("prompt")], [["S256", "S256"], [null, null]]);
  assert.equal(authority.forms.at(-1).get("scope"), "api://app/notes");
});

test("Entra ID: a resource that only the token endpoint refuses names the flag too", async (t) => {
  const authority = await start(t, { onGrant: () => denial("invalid_request", "AADSTS901002: The 'resource' request parameter is not supported.") });
  assert.match((await authority.run("login")).stderr, /--disable-resource-parameter/);
  assert.match((await authority.run("login", "--client-credentials", ...registered({ client_secret: "kept" }))).stderr, /--disable-resource-parameter/);
});

test("Entra ID: a refused consent leaves the login as it was, and is not forced again until `login`", async (t) => {
  const [authority, flags] = [await entra(t), [...registered(), "--resource", ""]];
  withholdRefreshToken(authority, () => false);
  const client = await authority.connect(flags).handshake();
  await echoes(client);
  authority.accessTokens.clear();
  await echoes(client, 2);
  assert.equal((await authority.run("login", ...flags)).code, 0);
  assert.deepEqual(authority.asked("prompt"), [null, "consent", null, null, "consent"]);
});

test("a consent page that never sends the browser back costs no login", async (t) => {
  const authority = await start(t, OFFLINE);
  authority.onTokens = (tokens) => {
    authority.routes["/authorization"] = [200, "Need admin approval"];
    return [200, { ...tokens, refresh_token: undefined }];
  };
  await echoes(await authority.connect(["--auth-timeout", "3"]).handshake());
});

test("OpenID Connect: consent is forced where the first round gave no refresh token", async (t) => {
  const authority = await start(t, OFFLINE);
  withholdRefreshToken(authority, (query) => query.get("prompt") === "consent");
  await authority.logInAndRefresh();
  assert.deepEqual(authority.asked("prompt"), [null, "consent"]);
  assert.equal(new Set([...authority.asked("state"), ...authority.asked("code_challenge")]).size, 4);
});

test("Google is asked for offline access, and for consent where the user had given it before", async (t) => {
  const [authority, name] = [await start(t, { resource: { scopes_supported: ["email"] } }), "https://accounts.google.com"];
  authority.metadata = { issuer: name };
  withholdRefreshToken(authority, (query) => query.get("access_type") === "offline" && query.get("prompt") === "consent");
  await authority.logInAndRefresh([...registered(), "--allow-issuer", name]);
  assert.deepEqual([authority.asked("access_type"), authority.asked("prompt")], [["offline", "offline"], [null, "consent"]]);
  await authority.run("login", ...registered(), "--allow-issuer", name, "--authorize-param", "access_type=online");
  assert.deepEqual(authority.visits.slice(2).map((query) => query.getAll("access_type")), [["online"]]);
});

test("Cognito: the ID token is sent, and refreshed by its own expiry", async (t) => {
  const authority = await start(t, { metadata: { code_challenge_methods_supported: undefined, scopes_supported: ["openid", "email", "phone"] } });
  const given = [];
  authority.onTokens = (tokens, form) => {
    const claims = { exp: Date.now() / 1000 + (isRefresh(form) ? 3600 : 1) };
    given.push(`id-secret.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.signed`);
    authority.accessTokens.clear();
    authority.accessTokens.add(given.at(-1));
    return [200, { ...tokens, id_token: given.at(-1) }];
  };
  const client = await authority.connect([...registered(), "--use-id-token", "--debug"]).handshake();
  for (let id = 1; given.length < 2; id += 1) await echoes(client, id);
  assert.deepEqual([authority.asked("scope"), authority.grants], [["openid email"], ["authorization_code", "refresh_token"]]);
  assert.deepEqual(new Set(authority.offered), new Set([undefined, ...given.map((token) => `Bearer ${token}`)]));
  assert.doesNotMatch(client.bridge.stderr, /id-secret/);
});

test("--use-id-token warns, and sends the access token, where the issuer gives none", async (t) => {
  const client = await (await start(t)).connect(["--use-id-token"]).handshake();
  await client.bridge.logged(/gave no ID token/);
});

const PEERS = {
  "Atlassian, whose tenants name their origin": (it) => moveIssuer(it, "/tenant", it.origin),
  "GitLab, whose resource is a list": (it) => (it.resource = { resource: ["https://other.example/mcp", it.origin, it.url] }),
  "GitHub, which answers with a form": (it) => (it.onTokens = (tokens) => [200, String(new URLSearchParams(tokens))]),
  "Slack, which nests a user's tokens": (it) => (it.onTokens = (tokens) => [200, { ok: true, app_id: "A1", authed_user: { ...tokens, token_type: "user" } }]),
  "an issuer that answers 201": (it) => (it.onTokens = (tokens) => [201, tokens]),
  "an issuer with a path, whose metadata is at the root": (it) => (it.resource = { authorization_servers: [`${it.origin}/oauth`] }),
  "an issuer with no metadata": (it) => (it.metadataPath = "/none"),
  "an issuer whose metadata has no name, and odd fields": (it) => (it.metadata = { issuer: undefined, scopes_supported: "a b", revocation_endpoint: false }),
  "a gateway that answers 502 for the first place of the metadata": (it) => {
    it.routes[it.metadataPath] = [502, {}];
    it.metadataPath = "/.well-known/openid-configuration";
  },
  "a token endpoint that redirects within its origin": (it) => Object.assign(it, { tokenPath: "/token/", routes: { "/token": [307, {}, { location: "/token/" }] } }),
  "a registration that has odd fields": (it) => (it.routes["/registration"] = [200, { client_id: "registered", client_secret: null, redirect_uris: "one", logo_uri: "" }]),
  "a server whose metadata lists no issuer": (it) => (it.resource = { authorization_servers: undefined }),
  "a server whose metadata names no resource, and one issuer as a text": (it) => (it.resource = { resource: undefined, authorization_servers: it.origin }),
  "a server that names its metadata by an address that is not secure": (it) => (it.challenge = { "www-authenticate": `Bearer resource_metadata="${it.origin.replace("127.0.0.1", "0.0.0.0")}/a"` }),
  "a server that names its metadata under no scheme": (it) => {
    it.challenge = { "www-authenticate": `resource_metadata="${it.origin}/elsewhere"` };
    it.routes = { "/elsewhere": [200, { resource: it.url, authorization_servers: [it.origin], scopes_supported: ["a"] }] };
    it.onVisit = (query) => (query.has("scope") ? undefined : { error: "access_denied" });
  },
  "a server with the issuer's metadata under its own path": (it) => {
    Object.assign(it, { metadataPath: "/mcp/.well-known/openid-configuration", metadata: { issuer: it.url } });
    it.routes = { "/.well-known/oauth-protected-resource/mcp": [404, {}], "/register": [404, {}] };
  },
  "a server of 2025-03-26 with no metadata, and a bare 401": (it) => Object.assign(it, { challenge: {}, metadataPath: "/none", routes: { "/.well-known/oauth-protected-resource/mcp": [404, {}] } }),
  "a server of 2025-03-26 that refuses any resource": (it) => {
    Object.assign(it, { wantsResource: false, routes: { "/.well-known/oauth-protected-resource/mcp": [404, {}] } });
    it.onVisit = (query) => (query.has("resource") ? { error: "invalid_target" } : undefined);
  },
  "an issuer that insists on a scope, where the server names none": (it) => {
    it.metadata = { scopes_supported: ["read"] };
    it.onVisit = (query) => (query.get("scope") === "read" ? undefined : { error: "invalid_request", error_description: "Missing required parameter: scope" });
  },
  "an issuer that refuses a scope in a refresh": (it) => {
    it.resource = { scopes_supported: ["a"] };
    it.onGrant = (form) => (form.has("scope") ? denial("invalid_request", "parameter not supported") : undefined);
  },
  "an issuer that grants less than was asked, and wants just that in a refresh": (it) => {
    Object.assign(it, { resource: { scopes_supported: ["a", "b"] }, token: { scope: ["a"] } });
    it.onGrant = (form) => (isRefresh(form) && form.get("scope") !== "a" ? denial("invalid_scope") : undefined);
  },
  "a registration that names a method which the metadata lacks": (it) => {
    it.metadata = { token_endpoint_auth_methods_supported: ["client_secret_post"] };
    it.routes["/registration"] = [201, { client_id: "registered", client_secret: "kept", token_endpoint_auth_method: "client_secret_basic" }];
    it.onGrant = (form) => (form.get("client_secret") === "kept" ? undefined : [401, { error: "invalid_client" }]);
  },
};
for (const [name, change] of Object.entries(PEERS)) {
  test(`a login and a refresh work with ${name}`, async (t) => {
    const authority = await start(t);
    change(authority);
    await authority.logInAndRefresh();
  });
}

for (const [name, accepts] of [
  ["as the RFC says, and nothing beside it", (form, basic) => basic === "mine:a%2Bb%7E" && !form.has("client_id")],
  ["with no percent-encoding", (_, basic) => basic === "mine:a+b~"],
  ["with client_id in the form too", (form, basic) => basic === "mine:a%2Bb%7E" && form.get("client_id") === "mine"],
]) {
  test(`a secret reaches an issuer that wants Basic ${name}`, async (t) => {
    const onGrant = (form, authorization) => (accepts(form, atob(authorization.slice("Basic ".length))) ? undefined : [401, { error: "invalid_client" }]);
    await (await start(t, { onGrant })).logInAndRefresh(registered({ client_secret: "a+b~" }));
  });
}

test("a person who declines is not asked for other scopes", async (t) => {
  const authority = await start(t, { error: { error: "access_denied", error_description: "The user denied the scopes." } });
  assert.match((await refusal(authority.connect())).message, /access_denied/);
  assert.equal(authority.visits.length, 1);
});

test("a form that holds an error is a refusal", async (t) => {
  const authority = await start(t, { outage: [200, "error=bad_verification_code&error_description=It+has+expired."] });
  assert.match((await refusal(authority.connect())).message, /bad_verification_code \(It has expired\.\)/);
});

test("a code is not sent on to another origin", async (t) => {
  const other = await start(t);
  const authority = await start(t, { routes: { "/token": [307, {}, { location: `${other.origin}/token` }] } });
  assert.match((await refusal(authority.connect())).message, /HTTP 307/);
  assert.deepEqual(other.forms, []);
});

test("a device code needs no lifetime", async (t) => {
  const authority = await start(t, { isDeviceApproved: true });
  authority.routes["/device_authorization"] = [200, { device_code: "a-device", user_code: "A", verification_uri: authority.origin, interval: "0" }];
  await authority.logInAndRefresh(["--device-code"]);
});

test("any other name of an issuer needs a flag that names it", async (t) => {
  const authority = await start(t);
  const name = `${authority.origin}/other`;
  moveIssuer(authority, "/tenant", name);
  for (const flags of [[], ["--allow-issuer", `${name}2`]]) {
    assert.match((await refusal(authority.connect(flags))).message, /names another issuer, \S+\/other; .*--allow-issuer/);
  }
  assert.deepEqual(authority.visits, []);
  authority.onVisit = () => ({ code: "a-code", iss: name });
  await authority.logInAndRefresh(["--allow-issuer", name]);
});

test("a tenant that names the shared origin gets neither another tenant's refresh token nor its client's secret", async (t) => {
  const [authority, client] = [await start(t), registered({ client_secret: "kept" })];
  moveIssuer(authority, "/first", authority.origin);
  await authority.run("login");
  await authority.run("login", ...client);
  moveIssuer(authority, "/second", authority.origin);
  authority.accessTokens.clear();
  await authority.connect().handshake();
  assert.match((await refusal(authority.connect(client))).message, /is registered with \S+\/first/);
  assert.deepEqual(authority.grants, Array(3).fill("authorization_code"));
});

test("a refresh token that gets 500 for ever leads to a login at the third start, and is kept until that works", async (t) => {
  const authority = await start(t);
  await authority.run("login");
  authority.accessTokens.clear();
  authority.onGrant = (form) => (isRefresh(form) ? [500, { error: "server_error" }] : undefined);
  const attempt = () => refusal(authority.connect(["--retry-for", "0"]));
  for (let time = 0; time < 2; time += 1) assert.match((await attempt()).message, /server_error/);
  assert.equal(authority.visits.length, 1);
  authority.error = { error: "access_denied" };
  assert.equal((await attempt()).code, Code.unauthorized);
  assert.match(readFileSync(authority.storedFiles()[0], "utf8"), /refresh-secret-2/);
  authority.error = undefined;
  assert.equal(await attempt(), undefined);
  assert.equal(authority.visits.length, 3);
});

test("neither an issuer that says it is busy, nor failures with a success between them, lead to a login", async (t) => {
  const authority = await start(t);
  await authority.run("login");
  for (const outage of [503, 429, [400, { error: "temporarily_unavailable" }], 500, 500, undefined, 500, 500]) {
    Object.assign(authority, { outage }).accessTokens.clear();
    assert.equal(Boolean(await refusal(authority.connect(["--retry-for", "0"]))), Boolean(outage));
  }
  assert.equal(authority.visits.length, 1);
});

for (const challenge of [{}, { "www-authenticate": "Bearer" }, { "www-authenticate": 'Basic realm="a"' }]) {
  test(`with no OAuth to be found, a 401 with ${JSON.stringify(challenge)} is passed on as it is`, async (t) => {
    const authority = await start(t, { challenge, metadataPath: "/none" });
    authority.routes = { "/.well-known/oauth-protected-resource/mcp": [401, {}], "/register": [401, {}] };
    authority.accessTokens.add("");
    const client = await authority.connect([], NO_BROWSER).handshake();
    await echoes(client);
    authority.accessTokens.clear();
    const { error } = await client.ask(echo(2, "lost"));
    assert.match(error.message, /401/);
    assert.doesNotMatch(error.message + client.bridge.stderr, /log in to/);
  });
}
