// Clients that we did not write, and our own, log in to `serve --login` from nothing but the URL.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { test } from "node:test";
import * as modern from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { post } from "../support/http-client.ts";
import { bearer, stage, Visitor } from "../support/login.ts";
import { echo, initialize, MODERN, textOf } from "../support/messages.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

const IDENTITY = { name: "interop", version: "1.0.0" };
const REDIRECT = "https://client.example/callback";

function memoryProvider(key, token_endpoint_auth_method) {
  const kept = {};
  const field = (name, save) => ({ [name]: () => kept[name], [save]: (value) => void (kept[name] = value) });
  return {
    kept,
    redirectUrl: REDIRECT,
    clientMetadata: { client_name: "TypeScript", redirect_uris: [REDIRECT], token_endpoint_auth_method },
    ...field("clientInformation", "saveClientInformation"),
    ...field("tokens", "saveTokens"),
    ...field("codeVerifier", "saveCodeVerifier"),
    ...field("discoveryState", "saveDiscoveryState"),
    redirectToAuthorization: async (url) => void (kept.answer = (await new Visitor().signIn(url, key)).searchParams),
  };
}

for (const [name, newClient, Transport, finish] of [
  ["1.x", () => new Client(IDENTITY), StreamableHTTPClientTransport, (answer) => answer.get("code")],
  ["2.x", () => new modern.Client(IDENTITY, { versionNegotiation: { mode: { pin: MODERN } } }), modern.StreamableHTTPClientTransport, (answer) => answer],
]) {
  for (const method of ["none", "client_secret_post", "client_secret_basic", undefined]) {
    test(`the TypeScript SDK ${name} logs in and refreshes, with the method ${method}`, async (t) => {
      const { url, keys } = await stage(t, ["--demo", "--login-token-lifetime", "2"]);
      const authProvider = memoryProvider(keys.first, method);
      const [refused, client] = [new Transport(new URL(url), { authProvider }), newClient()];
      await assert.rejects(newClient().connect(refused));
      await refused.finishAuth(finish(authProvider.kept.answer));
      await client.connect(new Transport(new URL(url), { authProvider }));
      t.after(() => client.close());
      const first = authProvider.kept.tokens;
      await until(async () => (await post(url, initialize(), bearer(first)).done()).status === 401, "the token to expire");
      assert.equal((await client.callTool({ name: "echo", arguments: { text: "hello" } })).content[0].text, "hello");
      assert.notEqual(authProvider.kept.tokens.refresh_token, first.refresh_token);
    });
  }
}

test("the Python SDK logs in", async (t) => {
  const { url, keys } = await stage(t);
  const python = spawn(process.env.MCP_BRIDGE_PYTHON ?? "python3", [`${import.meta.dirname}/python-login.py`, url], { env: {} });
  t.after(() => python.kill());
  let output = "";
  for (const stream of [python.stdout, python.stderr]) stream.on("data", (text) => (output += text));
  const visitor = new Visitor();
  const { location } = await visitor.open(await until(() => /^http\S+(?=\n)/m.exec(output)?.[0], () => `an address in ${output}`));
  await visitor.open(await visitor.signIn(location, keys.first));
  await until(() => output.includes("answer: hello"), () => `the answer in ${output}`);
});

test("connect logs in", async (t) => {
  const { url, keys } = await stage(t);
  const [client, visitor] = [new StdioClient(t, ["connect", url]), new Visitor()];
  const handshake = client.handshake();
  await visitor.open(await visitor.signIn((await client.bridge.logged(/open (http\S+)\n/))[1], keys.first));
  await handshake;
  assert.equal(textOf(await client.ask(echo(1, "hello"))), "hello");
});
