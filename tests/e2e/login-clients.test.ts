// `serve --login`: who may ask for a login, and where its answer may go.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { OAuthClient, REDIRECT, stage, Visitor } from "../support/login.ts";
import { Remote } from "../support/remote.ts";
import { until } from "../support/wait.ts";

const open = (url) => new Visitor().open(url);

test("a redirect URI is matched letter for letter, but for the port of a loopback one", async (t) => {
  const { issuer } = await stage(t);
  const client = await OAuthClient.register(issuer, { redirect_uris: [REDIRECT, "http://127.0.0.1:1000/cb", "cursor://app/cb"] });
  for (const redirect_uri of [REDIRECT, "http://127.0.0.1:2000/cb", "http://127.0.0.1/cb", "cursor://app/cb"]) assert.equal((await open(client.page({ redirect_uri }))).status, 200, redirect_uri);
  const near = [`${REDIRECT}/`, `${REDIRECT}?a`, `${REDIRECT}/../x`, "https://CLIENT.example/callback", "https://client.example:8443/callback", "http://localhost:1000/cb", "http://127.0.0.1:1000/cb/x", "http://127.0.0.1:1@other.example/cb", undefined];
  for (const url of [...near.map((redirect_uri) => client.page({ redirect_uri })), `${client.page()}&redirect_uri=${REDIRECT}`, client.page({ client_id: "unknown" })]) {
    const { status, location, text } = await open(url);
    assert.deepEqual([status, location, /<a |<form/.test(text)], [400, undefined, false], url);
  }
});

test("a request with no S256 gets no form, and no redirect that a stranger could use", async (t) => {
  const client = await OAuthClient.register((await stage(t)).issuer);
  for (const wrong of [{ code_challenge: undefined }, { code_challenge_method: "plain" }, { code_challenge_method: undefined }, { response_type: "token" }, { state: "s".repeat(1025) }]) {
    const { status, location, text } = await open(client.page(wrong));
    assert.deepEqual([status, location, text.includes("<form")], [400, undefined, false]);
    assert.match(text, /href="https:\/\/client.example\/callback\?error=.*iss=/);
  }
});

test("a registration with an unsafe address, or a large one, is refused", async (t) => {
  const { issuer } = await stage(t);
  const unsafe = ["javascript:alert(1)", "JavaScript:a", "data:text/html,a", "file:///a", "http://client.example/", "https://a.example/#b", "https://a.example@b.example/", "/relative", `${REDIRECT}/${"a".repeat(512)}`];
  for (const redirect_uris of [...unsafe.map((uri) => [uri]), [], REDIRECT, Array(100).fill(REDIRECT)]) await assert.rejects(OAuthClient.register(issuer, { redirect_uris }), /400 invalid_redirect_uri/);
  await assert.rejects(OAuthClient.register(issuer, { token_endpoint_auth_method: "private_key_jwt" }), /400 invalid_client_metadata/);
  await assert.rejects(OAuthClient.register(issuer, { client_name: "a".repeat(70_000) }), /413/);
});

test("registrations take no room, and those that nobody uses expire", async (t) => {
  const { issuer, home, keys } = await stage(t, ["--demo", "--login-registration-timeout", "4"]);
  const before = readdirSync(home.path("store"), { recursive: true });
  await Promise.all(Array.from({ length: 100 }, async () => open((await OAuthClient.register(issuer)).page())));
  assert.deepEqual(readdirSync(home.path("store"), { recursive: true }), before);
  const [used, unused] = [await OAuthClient.register(issuer), await OAuthClient.register(issuer)];
  await used.logIn(keys.first);
  await until(async () => (await open(unused.page())).text.includes("must register again"), "the registration to expire");
  assert.deepEqual([(await unused.redeem("any")).error, (await used.logIn(keys.first)).status], ["invalid_client", 200]);
});

test("a client that has a secret must send it, in the form or by Basic", async (t) => {
  const { issuer, keys } = await stage(t);
  const client = await OAuthClient.register(issuer, { token_endpoint_auth_method: "client_secret_post" });
  const code = await client.code(keys.first);
  for (const client_secret of [undefined, "wrong"]) assert.equal((await client.redeem(code, { client_secret })).status, 401);
  const body = new URLSearchParams({ grant_type: "refresh_token", refresh_token: (await client.redeem(code)).refresh_token });
  const reply = await fetch(`${issuer}/oauth/token`, { method: "POST", body, headers: { authorization: `Basic ${btoa(`${client.id}:${client.secret}`)}`, origin: "https://app.example" } });
  assert.deepEqual([reply.status, reply.headers.get("cache-control"), reply.headers.get("access-control-allow-origin")], [200, "no-store", "*"]);
});

test("the consent page shows what was registered as text, and cannot be framed or posted from elsewhere", async (t) => {
  const { issuer, keys } = await stage(t);
  const client = await OAuthClient.register(issuer, { client_name: '<img src=x>"\u202e', redirect_uris: ["http://localhost/<b>"] });
  const [visitor, other, fields] = [new Visitor(), new Visitor(), { choice: "key", key: keys.first }];
  const page = await visitor.open(client.page({ redirect_uri: undefined }));
  assert.match(page.text, /&lt;img src=x&gt;&quot;\ufffd[^]*a program on this device.*localhost\/&lt;b&gt;.*Any program here/);
  assert.match(page.headers.get("content-security-policy"), /frame-ancestors 'none'/);
  await other.open(page.url);
  const forged = [new Visitor().submit(page, fields), other.submit(page, fields), visitor.submit(page, { ...fields, ticket: "" }), visitor.submit(page, fields, { origin: "https://other.example" }), visitor.submit(page, fields, { "sec-fetch-site": "same-site" })];
  assert.deepEqual((await Promise.all(forged)).map(({ status }) => status), Array(5).fill(403));
  const { status, location } = await visitor.submit(page, { choice: "deny" });
  assert.deepEqual([status, Object.fromEntries(location.searchParams)], [303, { error: "access_denied", state: "a state", iss: issuer }]);
});

test("a client's document is fetched within limits, and from a private address only with a flag", async (t) => {
  const site = await Remote.start(t, {
    script(exchange) {
      const document = { client_id: new URL(exchange.request.url, site.url).href, client_name: "By document", redirect_uris: [REDIRECT] };
      const faults = { "/other": { client_id: site.url }, "/large": { padding: "a".repeat(20_000) }, "/keyed": { token_endpoint_auth_method: "private_key_jwt" } };
      if (exchange.request.url === "/moved") return exchange.reply(302, { location: "/target" });
      return exchange.request.url === "/slow" ? exchange.stream() : exchange.json({ ...document, ...faults[exchange.request.url] });
    },
  });
  const { issuer: strict } = await stage(t);
  for (const host of ["127.0.0.1", "localhost"].flatMap((host) => [`http://${host}`, `https://${host}`])) {
    assert.match((await open(new OAuthClient(strict, `${host}:${site.port}/good`).page())).text, /no public address \(--login-allow-private-clients\)/);
  }
  assert.equal(site.connections.length, 0);

  const { issuer, keys } = await stage(t, ["--demo", "--login-allow-private-clients"]);
  const at = (path) => new OAuthClient(issuer, `http://127.0.0.1:${site.port}${path}`);
  assert.match((await open(at("/good").page())).text, /By document.*comes from <strong>127.0.0.1/);
  assert.equal((await at("/good").refresh(await at("/good").logIn(keys.first))).status, 200);
  assert.equal((await open(at("/good").page({ redirect_uri: "https://other.example/" }))).status, 400);
  const faults = { "/other": /another client_id/, "/large": /over 16384 bytes/, "/keyed": /must allow/, "/moved": /answers 302/, "/slow": /within 5s/, "/a/../good": /dot segment/, "/": /with a path/ };
  await Promise.all(Object.entries(faults).map(async ([path, reason]) => assert.match((await open(at(path).page())).text, reason)));
  assert.ok(site.all.every(({ request }) => request.url !== "/target"));
});
