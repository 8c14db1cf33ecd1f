// A person logs in with Chromium, at oidc-provider, through `connect` into a guarded `serve`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { runToEnd, serve } from "../support/bridge.ts";
import { post } from "../support/http-client.ts";
import { echo, initialize, textOf } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";
import { SCOPE, startProvider } from "./provider.ts";

const browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
after(() => browser.close());

async function visit(url) {
  const page = await browser.newPage();
  // The provider's pages ask for a web font.
  await page.route(({ hostname }) => !["localhost", "127.0.0.1"].includes(hostname), (route) => route.abort());
  await page.goto(url);
  return page;
}

async function signIn(page) {
  await page.fill("[name=login]", "user");
  await page.fill("[name=password]", "any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}

async function stage(t, seconds) {
  const [provider, folder] = [await startProvider(t, seconds), scratchDir(t)];
  const { url } = await serve(t, ["--demo", "--oauth-issuer", provider.issuer, "--oauth-scope", SCOPE]);
  const [log, store] = [join(folder, "opened"), join(folder, "tokens")];
  const env = { MCP_BRIDGE_TOKEN_DIR: store, BROWSER: `sh -c 'echo "$0" >> ${log}'` };
  const opened = () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n") : []);
  const stored = () => JSON.parse(readFileSync(join(store, readdirSync(store).find((name) => name.endsWith(".json"))), "utf8")).login;
  return { ...provider, url, env, opened, stored };
}

test("five copies cause one login, and outlast expiry, refresh and revocation", async (t) => {
  const { url, env, opened, stored, grants, forcedConsents: consents, revokeAll } = await stage(t, 4);
  const copies = [1, 2, 3, 4, 5].map(() => new StdioClient(t, ["connect", url], { env }));
  const callAll = async (id) => assert.deepEqual((await Promise.all(copies.map((copy) => copy.ask(echo(id, "hello"))))).map(textOf), Array(5).fill("hello"));
  const logIn = async (count) => {
    const page = await visit(await until(() => opened()[count - 1], "the browser to be started"));
    await signIn(page);
    // The provider gives a refresh token only where consent is forced, which takes a second round in the same tab.
    await until(() => consents.length === count, "a forced consent");
    await page.getByRole("button", { name: "Continue" }).click();
    await page.getByRole("heading", { name: "You are logged in" }).waitFor();
  };
  const expiry = async () => {
    const headers = { authorization: `Bearer ${stored().tokens.access_token}` };
    await until(async () => (await post(url, initialize(), headers).done()).status === 401, "the token to expire");
  };

  await Promise.all([logIn(1), ...copies.map((copy) => copy.handshake())]);
  await callAll(1);
  assert.deepEqual([opened().length, grants.filter((kind) => kind === "authorization_code").length], [1, 2]);

  await expiry();
  const [before, spent] = [grants.length, stored().tokens.refresh_token];
  await callAll(2);
  assert.deepEqual(grants.slice(before), ["refresh_token"]);
  assert.notEqual(stored().tokens.refresh_token, spent);

  await revokeAll();
  await expiry();
  await Promise.all([logIn(2), callAll(3)]);
  assert.equal(opened().length, 2);

  const { client, token_endpoint, tokens } = stored();
  assert.equal((await runToEnd(t, ["logout", url], { env })).code, 0);
  const body = new URLSearchParams({ grant_type: "refresh_token", client_id: client.client_id, refresh_token: tokens.refresh_token });
  assert.equal((await (await fetch(token_endpoint, { method: "POST", body })).json()).error, "invalid_grant");
});

test("a tab completes its login after the copy that opened it was replaced", async (t) => {
  const { url, env, opened, forcedConsents } = await stage(t, 600);
  const first = new StdioClient(t, ["connect", url], { env });
  first.send(initialize());
  const page = await visit(await until(() => opened()[0], "the browser to be started"));
  first.bridge.child.kill("SIGKILL");
  await first.bridge.exited();
  const ready = new StdioClient(t, ["connect", url], { env }).handshake();
  await until(() => opened()[1], "the second copy to listen");
  await signIn(page);
  await until(() => forcedConsents.length, "a forced consent");
  await page.getByRole("link", { name: "[ Cancel ]" }).click();
  await page.getByRole("heading", { name: "You are logged in" }).waitFor();
  assert.equal(textOf(await (await ready).ask(echo(1, "hello"))), "hello");
});

test("the device flow logs in with a code", async (t) => {
  const { url, env, opened } = await stage(t, 600);
  const client = new StdioClient(t, ["connect", url, "--device-code"], { env });
  const ready = client.handshake();
  const [, address, code] = await client.bridge.logged(/open (\S+) on any device, and enter the code (\S+)/);
  const page = await visit(address);
  await page.fill("[name=user_code]", code);
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByRole("heading", { name: "Confirm Device" }).waitFor();
  await page.getByRole("button", { name: "Continue" }).click();
  await signIn(page);
  assert.equal(textOf(await (await ready).ask(echo(1, "hello"))), "hello");
  assert.deepEqual(opened(), []);
});
