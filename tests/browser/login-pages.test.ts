// A person goes through the pages of `--login` in Chromium, with oidc-provider as the company's and as a server's.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { bearer, OAuthClient, stage } from "../support/login.ts";
import { callTool, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { DOORS } from "../support/team.ts";
import { fitsItsWidth, openTab, PHONE } from "./pages.ts";
import { SCOPE, startProvider } from "./provider.ts";

async function signIn(page) {
  await page.fill("[name=login]", "person");
  await page.fill("[name=password]", "any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}

async function clientAt(t, issuer, client_name) {
  const site = await Remote.start(t, { script: (exchange) => exchange.reply(200, { "content-type": "text/html" }, "<h1>Back</h1>") });
  const client = await OAuthClient.register(issuer, { client_name, redirect_uris: [site.url] });
  const redeem = async (page) => {
    await page.getByRole("heading", { name: "Back" }).waitFor();
    return client.redeem(new URL(page.url()).searchParams.get("code"), { redirect_uri: site.url });
  };
  return { url: client.page({ redirect_uri: site.url }), redeem };
}

test("a person signs in at the provider, and connects their own account at a server", async (t) => {
  const company = await startProvider(t, 600, {
    clients: [{ client_id: "bridge", client_secret: "a secret", application_type: "native", redirect_uris: ["http://localhost/oauth/callback"] }],
    claims: { openid: ["sub"], profile: ["groups"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: ["staff"] }) }),
  });
  const vendor = await startProvider(t, 600);
  const upstream = await serve(t, ["--demo", "--oauth-issuer", vendor.issuer, "--oauth-scope", SCOPE]);
  const flags = ["--merge", "--servers", "list.json", "--access", "access.yaml", "--login-issuer", company.issuer, "--login-client-id", "bridge", "--login-client-secret", "a secret"];
  const { origin, issuer } = await stage(t, flags, { "list.json": { mcpServers: { own: { url: upstream.url, credentials: "caller" } } }, "access.yaml": "roles: { all: { allow: ['*'] } }\ngroups: { staff: [all] }" });
  const [page, client] = [await openTab(t, PHONE), await clientAt(t, issuer, "A hosted client")];
  await page.goto(client.url);
  assert.ok(await fitsItsWidth(page));
  await page.getByRole("button", { name: /Allow, and sign in at/ }).click();
  await signIn(page);
  const ask = await DOORS["a session"](origin, bearer(await client.redeem(page)));

  await page.goto(/http\S+/.exec(textOf(await ask(callTool(1, "own__connect"))))[0]);
  await page.getByRole("button", { name: /Sign in at/ }).click();
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByText("Signed in as sub:person").waitFor();
  // Both providers are on one host, and name their cookies alike.
  await page.context().clearCookies({ domain: "127.0.0.1" });
  await page.getByRole("button", { name: "Connect" }).click();
  await signIn(page);
  await page.getByText("Connected.").waitFor();
  assert.ok(await fitsItsWidth(page));
  assert.equal(textOf(await ask(callTool(2, "own__echo", { text: "hello" }))), "hello");
});

test("a person signs in with a key, by keyboard alone, and a client's name stays text", async (t) => {
  const { issuer, keys } = await stage(t);
  const name = `<script>document.title="run"</script>${"a".repeat(60)}`;
  const [page, client] = [await openTab(t, PHONE), await clientAt(t, issuer, name)];
  await page.goto(client.url);
  assert.deepEqual([await page.locator("bdi").innerText(), await fitsItsWidth(page)], [name, true]);
  await page.keyboard.press("Tab");
  await page.keyboard.type(`${keys.first}\n`);
  assert.equal((await client.redeem(page)).status, 200);
});
