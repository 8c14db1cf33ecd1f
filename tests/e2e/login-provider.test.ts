// `--login-issuer`, with a provider that misbehaves when it is told to.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { CodeIssuer } from "../support/code-issuer.ts";
import { post, Session } from "../support/http-client.ts";
import { makeKey } from "../support/issuer.ts";
import { bearer, LOGIN, OAuthClient, stage, Visitor } from "../support/login.ts";
import { echo, initialize, textOf } from "../support/messages.ts";

const flagsFor = ({ url }) => ["--demo", "--login-issuer", url, "--login-client-id", "bridge", "--login-client-secret", "a secret", "--access", "access.yaml"];

async function start(t) {
  const provider = await CodeIssuer.start(t);
  provider.claims = { groups: ["staff"] };
  const served = await stage(t, flagsFor(provider), { "access.yaml": "roles: { all: { allow: ['*'] } }\ngroups: { staff: [all] }" });
  const [client, visitor] = [await OAuthClient.register(served.issuer), new Visitor()];
  const consent = async () => (await visitor.submit(await visitor.open(client.page()), { choice: "provider" })).location;
  const logIn = async () => visitor.open(provider.approve(await consent(), "person"));
  return { ...served, provider, client, visitor, consent, logIn };
}

test("groups come from the ID token, or else from the user info", async (t) => {
  const { url, provider, client, logIn, bridge } = await start(t);
  provider.userInfo = { sub: "person" };
  const tokens = await client.redeem((await logIn()).location.searchParams.get("code"));
  assert.equal(textOf(await (await Session.open(url, { headers: bearer(tokens) })).ask(echo(1, "hello"))), "hello");
  const [access_token] = provider.accessTokens.keys();
  assert.equal((await post(url, initialize(), bearer({ access_token })).done()).status, 401);
  provider.claims = {};
  assert.match((await logIn()).text, /sub:person has no role here/);
  provider.userInfo = { sub: "another", groups: ["staff"] };
  assert.equal((await logIn()).status, 403);
  await bridge.logged(/gave the groups \[\][^]*about somebody else/);
  provider.userInfo.sub = "person";
  assert.equal((await logIn()).status, 303);
});

test("a confused deputy: each client needs its own consent, in the browser that comes back", async (t) => {
  const { issuer, provider, visitor, consent, logIn } = await start(t);
  await logIn();
  const rogue = await OAuthClient.register(issuer);
  const page = await visitor.open(rogue.page());
  assert.deepEqual([page.status, page.headers.getSetCookie().filter((line) => line.includes("round"))], [200, []]);
  const attacker = new Visitor();
  const lure = (await attacker.submit(await attacker.open(rogue.page()), { choice: "provider" })).location;
  const { status, location } = await visitor.open(provider.approve(lure, "person"));
  assert.deepEqual([status, location], [400, undefined]);

  const back = provider.approve(await consent(), "person");
  assert.deepEqual([(await visitor.open(back)).status, (await visitor.open(back)).status], [303, 400]);
});

test("a mix-up: an answer that names another issuer, or none, is not redeemed", async (t) => {
  const { provider, visitor, consent } = await start(t);
  for (const iss of ["https://other.example", ""]) {
    const back = provider.approve(await consent(), "person");
    back.searchParams.set("iss", iss);
    assert.equal((await visitor.open(back)).status, 403);
  }
  assert.ok(!provider.asked.includes("/token"));
});

test("an ID token counts only if it is the provider's, for us, for this sign-in and current", async (t) => {
  const { provider, logIn, bridge } = await start(t);
  assert.equal((await logIn()).status, 303);
  provider.signingKey = await makeKey();
  assert.equal((await logIn()).status, 403);
  await bridge.logged(/not signed with a key of the issuer/);
  provider.signingKey = undefined;
  for (const wrong of [{ iss: "https://other.example" }, { aud: "other" }, { aud: ["bridge", "other"], azp: "other" }, { nonce: "other" }, { nonce: undefined }, { exp: 1 }]) {
    provider.claims = { groups: ["staff"], ...wrong };
    assert.equal((await logIn()).status, 403, JSON.stringify(wrong));
  }
});

test("no page repeats what the visitor sent, so none shows whether that was a secret", async (t) => {
  const { provider, visitor, consent } = await start(t);
  for (const fields of [{ iss: "a secret" }, { iss: "a guess" }, { error: "a secret", error_description: "a guess" }]) {
    const back = provider.approve(await consent(), "person");
    Object.entries(fields).forEach((pair) => back.searchParams.set(...pair));
    assert.doesNotMatch((await visitor.open(back)).text, /a secret|a guess|\*\*\*/);
  }
});

test("another provider does not inherit a login", async (t) => {
  const { home, provider } = await start(t);
  const at = (provider) => serve(t, [...LOGIN, ...flagsFor(provider), "--public-host", "mcp.example"], home.options());
  const [first, visitor] = [await at(provider), new Visitor()];
  const client = await OAuthClient.register(first.origin);
  const back = provider.approve((await visitor.submit(await visitor.open(client.page()), { choice: "provider" })).location, "person");
  const tokens = await client.redeem((await visitor.open(first.origin + back.pathname + back.search)).location.searchParams.get("code"));
  const statuses = [first, await at(await CodeIssuer.start(t))].map(async ({ url }) => (await post(url, initialize(), bearer(tokens)).done()).status);
  assert.deepEqual(await Promise.all(statuses), [200, 401]);
});
