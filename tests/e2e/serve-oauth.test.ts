import assert from "node:assert/strict";
import { after, test } from "node:test";
import { discoverOAuthProtectedResourceMetadata, extractWWWAuthenticateParams } from "@modelcontextprotocol/sdk/client/auth.js";
import { SignJWT, UnsecuredJWT } from "jose";
import { listen, runToEnd, serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { post, Reply, Session } from "../support/http-client.ts";
import { Issuer, makeKey } from "../support/issuer.ts";
import { echo, initialize, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { until } from "../support/wait.ts";

const WELL_KNOWN = "/.well-known/oauth-protected-resource";
const guarded = (owner, issuer, flags = [], options) => serve(owner, ["--demo", "--oauth-issuer", issuer.url, ...flags], options);
const status = async (url, headers) => (await post(url, initialize(), await headers).done()).status;
const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;

const issuer = await Issuer.start({ after });
const algorithms = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
issuer.keys.push(...(await Promise.all(algorithms.map((algorithm) => makeKey(algorithm)))));
const front = await guarded({ after }, issuer, ["--oauth-scope", "read write", "--api-key", "secret-1", "--log-level", "debug", "--cors"]);
const good = (claims, key) => issuer.authorize(front.url, { scope: "write other read", ...claims }, key);

test("the SDK finds the issuer and the scopes from a 401", async () => {
  const response = await fetch(front.url, { method: "POST", body: JSON.stringify(initialize()) });
  const { resourceMetadataUrl, scope, error } = extractWWWAuthenticateParams(response);
  assert.deepEqual([response.status, resourceMetadataUrl.href, scope, error], [401, `${front.origin}${WELL_KNOWN}/mcp`, "read write", undefined]);
  const metadata = { resource: front.url, authorization_servers: [issuer.url], scopes_supported: ["read", "write"], bearer_methods_supported: ["header"] };
  assert.deepEqual(await discoverOAuthProtectedResourceMetadata(front.url, { resourceMetadataUrl }), metadata);
  assert.deepEqual(await discoverOAuthProtectedResourceMetadata(front.url), metadata);
});

test("the metadata names the URL that the client used, and a page can read it and the challenge", async () => {
  const headers = { host: `localhost:${front.port}`, origin: "https://app.example" };
  for (const path of ["", "/mcp", "/sse"]) {
    const reply = await new Reply(front.origin + WELL_KNOWN + path, { headers }).done();
    assert.deepEqual([JSON.parse(reply.body).resource, reply.headers["access-control-allow-origin"]], [`http://${headers.host}${path}`, "*"]);
  }
  assert.match((await post(front.url, initialize(), headers).done()).headers["access-control-expose-headers"], /WWW-Authenticate/);
});

for (const key of issuer.keys.slice(1)) {
  test(`${key.jwk.alg} is checked`, async () => {
    const [one, other] = [await good({}, key), await good({ sub: "second" }, key)].map(({ authorization }) => authorization.split("."));
    assert.equal(await status(front.url, { authorization: one.join(".") }), 200);
    assert.equal(await status(front.url, { authorization: [one[0], other[1], one[2]].join(".") }), 401);
  });
}

const claims = () => ({ iss: issuer.url, aud: front.url, sub: "first", scope: "read write", exp: inSeconds(60) });
const sharedSecret = () => new SignJWT(claims()).setProtectedHeader({ alg: "HS256", kid: issuer.keys[0].jwk.kid }).sign(Buffer.from(issuer.keys[0].jwk.x));

for (const [name, headers, expected, cause] of [
  ["one of several audiences", () => good({ aud: ["other", front.url] }), 200],
  ["the audience in capitals, with a slash", () => good({ aud: `HTTP://LOCALHOST:${front.port}/mcp/` }), 200],
  ["scopes as a list in scp", () => good({ scope: undefined, scp: ["read", "write"] }), 200],
  ["a client with no subject", () => good({ sub: undefined, client_id: "robot" }), 200],
  ["a start that is a little ahead", () => good({ nbf: inSeconds(30) }), 200],
  ["an API key", () => ({ authorization: "Bearer secret-1" }), 200],
  ["a missing scope", () => good({ scope: "read writer" }), 403, /error="insufficient_scope".*resource_metadata=.*scope="read write"/],
  ["another audience", () => good({ aud: `${front.url}2` }), 401, /invalid_token.*audience/],
  ["another port's token, under that Host", async () => ({ ...(await good({ aud: "http://localhost:1/mcp" })), host: "localhost:1" }), 401, /audience/],
  ["no audience", () => good({ aud: undefined }), 401, /audience/],
  ["a client id in the place of an audience that was not given", () => good({ aud: undefined, client_id: front.url, token_use: "access" }), 401, /audience/],
  ["another issuer", () => good({ iss: `${issuer.url}/other` }), 401, /another issuer/],
  ["an expired token", () => good({ exp: inSeconds(-1) }), 401, /expired/],
  ["no expiry", () => good({ exp: undefined }), 401, /no expiry/],
  ["a start that is far ahead", () => good({ nbf: inSeconds(300) }), 401, /not valid yet/],
  ["no subject", () => good({ sub: undefined }), 401, /no subject/],
  ["a token that is bound to a key", () => good({ cnf: { jkt: "abc" } }), 401, /bound/],
  ["an ID token", () => good({ at_hash: "abc" }), 401, /ID token/],
  ["a stranger's key under a known id", async () => good({}, await makeKey("ES256", issuer.keys[0].jwk.kid)), 401, /not signed/],
  ["a shared secret", async () => ({ authorization: `Bearer ${await sharedSecret()}` }), 401, /public-key/],
  ["no signature", () => ({ authorization: `Bearer ${new UnsecuredJWT(claims()).encode()}` }), 401, /public-key/],
  ["an opaque token", () => ({ authorization: "Bearer secret-2" }), 401, /not a JWT/],
  ["a huge token", () => good({ padding: "x".repeat(20_000) }), 401, /16 KiB/],
]) {
  test(`${name} gets ${expected}, twice`, async () => {
    const sent = await headers();
    for (let time = 0; time < 2; time += 1) {
      const reply = await post(front.url, initialize(), sent).done();
      assert.equal(reply.status, expected, reply.body);
      if (cause) assert.match(reply.headers["www-authenticate"], cause);
    }
    assert.equal(front.bridge.stderr.includes(sent.authorization.slice(-20)), false);
  });
}

test("the tokens of Entra ID and Cognito are let in for their own app, and no other", async (t) => {
  const { url } = await guarded(t, issuer, ["--oauth-audience", "app", "--oauth-audience", "sibling", "--oauth-scope", "api://app/notes"]);
  const cognito = { client_id: "app", token_use: "access", scope: "api://app/notes" };
  for (const [aud, claims, expected] of [
    ["app", { scp: "files notes" }, 200],
    ["app", { scp: "api://app/notes" }, 200],
    ["app", { scp: "api://other/notes" }, 403],
    ["sibling", { scp: "notes" }, 403],
    ["other", { scp: "notes" }, 401],
    [undefined, cognito, 200],
    [undefined, { ...cognito, client_id: "other" }, 401],
    [undefined, { ...cognito, token_use: undefined }, 401],
    ["other", cognito, 401],
    [[], cognito, 401],
    ["app", { ...cognito, token_use: "id" }, 401],
  ]) {
    assert.equal(await status(url, issuer.authorize(aud, claims)), expected, JSON.stringify([aud, claims]));
  }
  const challenge = (await post(url, initialize()).done()).headers["www-authenticate"];
  assert.match(challenge, /scope="api:\/\/app\/notes"/);
});

test("a scope is shortened only by the audience's own prefix", async (t) => {
  for (const [audience, scope, expected] of [["api://app", "api://app/notes", 200], ["app", "api://apple/notes", 403], ["app", "https://app/notes", 403]]) {
    const { url } = await guarded(t, issuer, ["--oauth-audience", audience, "--oauth-scope", scope]);
    assert.equal(await status(url, issuer.authorize(audience, { scp: "notes" })), expected, scope);
  }
});

test("a session belongs to its subject, with whichever token", async () => {
  const session = await Session.open(front.url, { headers: await good() });
  for (const other of [await good({ sub: "second" }), await good({ sub: undefined, client_id: "first" }), { authorization: "Bearer secret-1" }]) {
    assert.equal((await session.send(echo(1, "x"), other).done()).status, 404);
  }
  assert.equal(textOf(await session.send(echo(2, "mine"), await good()).answer(2)), "mine");
});

test("a token that has worked stops at its expiry", async () => {
  const headers = await good({ exp: inSeconds(3) });
  assert.equal(await status(front.url, headers), 200);
  await until(async () => (await status(front.url, headers)) === 401, "the token to expire");
});

test("a new key works at once, and unknown ones share a fetch", async (t) => {
  const own = await Issuer.start(t);
  const { url } = await guarded(t, own);
  assert.equal(await status(url, own.authorize(url)), 200);
  own.keys = [await makeKey()];
  assert.equal(await status(url, own.authorize(url)), 200);
  const strangers = await Promise.all(Array.from({ length: 20 }, async () => own.authorize(url, {}, await makeKey())));
  const before = own.keyFetches;
  assert.deepEqual(new Set(await Promise.all(strangers.map((headers) => status(url, headers)))), new Set([401]));
  assert.ok(own.keyFetches - before <= 3, `${own.keyFetches - before} fetches`);
});

test("keys outlast an outage, and a withdrawn one stops a token that has worked", async (t) => {
  const own = await Issuer.start(t);
  own.isDown = true;
  const { url, origin, bridge } = await guarded(t, own, ["--oauth-jwks-refresh", "50ms"]);
  const headers = await own.authorize(url);
  assert.deepEqual([await status(url, headers), (await new Reply(`${origin}/health`).done()).status], [503, 200]);
  own.isDown = false;
  await bridge.logged(/can be fetched again/);
  assert.equal(await status(url, headers), 200);
  own.isDown = true;
  await bridge.logged(/again[^]*cannot fetch the keys.*500/);
  assert.equal(await status(url, own.authorize(url)), 200);
  Object.assign(own, { isDown: false, keys: [await makeKey()] });
  await until(async () => (await status(url, headers)) === 401, "the key to be dropped");
});

for (const metadataPath of ["/.well-known/oauth-authorization-server/realm", "/.well-known/openid-configuration/realm", "/realm/.well-known/openid-configuration"]) {
  test(`metadata at ${metadataPath} is found over TLS, and its spelling of the issuer is published`, async (t) => {
    const tls = makeCertificates(t);
    const own = await Issuer.start(t, { path: "/realm/", metadataPath, tls });
    own.keys = [await makeKey("ES256", null)];
    const { url, origin } = await guarded(t, { url: own.url.slice(0, -1) }, [], { env: { SSL_CERT_FILE: tls.caFile } });
    assert.equal(await status(url, own.authorize(url)), 200);
    assert.deepEqual(JSON.parse((await new Reply(origin + WELL_KNOWN).done()).body).authorization_servers, [own.url]);
  });
}

test("metadata that names another issuer is not used, and --oauth-jwks-url needs none", async (t) => {
  const own = await Issuer.start(t);
  own.metadata = { issuer: `${own.url}/other` };
  await (await guarded(t, own)).bridge.logged(/names another issuer/);
  const { url } = await guarded(t, own, ["--oauth-jwks-url", `${own.url}/keys`]);
  assert.equal(await status(url, own.authorize(url)), 200);
});

for (const [flags, accepted, published] of [
  [["--public-host", "mcp.example"], "https://mcp.example/mcp", "https://mcp.example/mcp"],
  [["--oauth-audience", "https://mcp.example/tools"], "https://mcp.example/tools", "https://mcp.example/tools"],
  [["--oauth-audience", "api://bridge", "--public-host", "mcp.example"], "api://bridge", "https://mcp.example/mcp"],
]) {
  test(`with ${flags.join(" ")} the audience is ${accepted} alone`, async (t) => {
    const { url, origin } = await guarded(t, issuer, flags);
    assert.deepEqual([await status(url, issuer.authorize(accepted)), await status(url, issuer.authorize(url))], [200, 401]);
    assert.equal(JSON.parse((await new Reply(`${origin}${WELL_KNOWN}/mcp`).done()).body).resource, published);
  });
}

test("connect --port checks tokens too, and passes none on", async (t) => {
  const remote = await Remote.start(t);
  const { url } = await listen(t, ["connect", remote.url, "--oauth-issuer", issuer.url]);
  assert.equal(await status(url), 401);
  const session = await Session.open(url, { headers: await issuer.authorize(url) });
  assert.equal(textOf(await session.ask(echo(1, "through"))), "through");
  assert.deepEqual(new Set(remote.all.map((exchange) => exchange.headers.authorization)), new Set([undefined]));
});

for (const [flags, cause] of [
  [["--oauth-issuer", "login.example"], /https/],
  [["--oauth-audience", "api://bridge"], /--oauth-issuer/],
  [["--oauth-issuer", issuer.url, "--oauth-scope", 'a"b'], /--oauth-scope/],
  [["--oauth-issuer", issuer.url, "--host", "0.0.0.0"], /--oauth-audience.*--public-host/],
]) {
  test(`${flags.at(-2)} ${flags.at(-1)} is a usage error`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["serve", "--demo", "--port", "0", ...flags]);
    assert.equal(code, 2);
    assert.match(stderr, cause);
  });
}
