// Every released variable is still read.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Authority } from "../support/authority.ts";
import { BRIDGE, runToEnd, serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { freePort, RUNTIMES, startOn } from "../support/edge.ts";
import { post, postModern } from "../support/http-client.ts";
import { folderWith } from "../support/intercepted.ts";
import { Issuer } from "../support/issuer.ts";
import { callTool, Code, echo, initialize, modern, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";
import { readFixture } from "./fixtures.ts";

/** An edge refuses a variable of ours that it does not read. Those in one set go together. */
const EDGE = readFixture("edge-variables.json");

for (const [place, token, variables] of [["TARGET_URL", "AUTH", { AUTH: "Bearer token" }], ["URI", "BEARER_TOKEN", { BEARER_TOKEN: "token" }]]) {
  const environment = (remote) => ({ ...variables, [place]: remote.url, TIMEOUT: "2", LOG_LEVEL: "debug" });

  test(`connect reads ${place}, ${token}, TIMEOUT and LOG_LEVEL`, async (t) => {
    const remote = await Remote.start(t);
    const client = await new StdioClient(t, ["connect", "--log-format", "json"], { env: environment(remote) }).handshake();
    assert.equal((await client.ask(callTool(1, "silent"))).error.code, Code.timeout);
    assert.equal(remote.all[0].headers.authorization, "Bearer token");
    await client.bridge.logged(/"debug"/);
  });

  for (const [runtime, start] of Object.entries(RUNTIMES)) {
    test(`${runtime}: the edge reads ${place}, ${token} and TIMEOUT`, async (t) => {
      const remote = await Remote.start(t);
      const { url } = await start(t, { ...environment(remote), MCP_BRIDGE_NO_AUTH: "true" });
      assert.equal((await postModern(url, modern(callTool(1, "silent"))).answer(1)).error.code, Code.timeout);
      assert.equal(remote.all[0].headers.authorization, "Bearer token");
    });
  }
}

for (const verb of ["connect", "edge"]) {
  test(`${verb} listens on PORT`, async (t) => {
    const port = await freePort();
    const { url } = await startOn(t, port, [BRIDGE, verb], { PORT: String(port), TARGET_URL: (await Remote.start(t)).url });
    assert.equal(textOf(await postModern(url, modern(echo(1, "hello"))).answer(1)), "hello");
  });
}

test("serve reads MCP_BRIDGE_API_KEY", async (t) => {
  const { url } = await serve(t, ["--demo"], { env: { MCP_BRIDGE_API_KEY: "key" } });
  const replies = await Promise.all([{}, { "x-api-key": "key" }].map((headers) => post(url, initialize(), headers).done()));
  assert.deepEqual(replies.map(({ status }) => status), [401, 200]);
});

test("login reads BROWSER and MCP_BRIDGE_TOKEN_DIR", async (t) => {
  const authority = await Authority.start(t);
  await authority.run("login");
  assert.deepEqual([authority.visits.length, authority.storedFiles().length], [1, 1]);
});

test("what is compiled goes in MCP_BRIDGE_CACHE_DIR", async (t) => {
  const [cache, cwd] = [scratchDir(t), folderWith(t, { "empty.wasm": Buffer.from("\0asm\x0d\0\x01\0", "latin1") })];
  await runToEnd(t, ["run", "empty.wasm", "stdio", "cat"], { cwd, env: { MCP_BRIDGE_CACHE_DIR: cache } });
  assert.notDeepEqual(readdirSync(join(cache, "compiled")), []);
});

for (const [runtime, start] of Object.entries(RUNTIMES)) {
  test(`${runtime}: the edge takes the released variables of every runtime`, async (t) => {
    const remote = await Remote.start(t);
    for (const variables of EDGE.everywhere) {
      const { url } = await start(t, { TARGET_URL: remote.url, ...variables });
      assert.equal(textOf(await postModern(url, modern(echo(1, "hello")), { "x-api-key": "key" }).answer(1)), "hello");
    }
  });
}

test("the edge takes the released variables that only our host has", async (t) => {
  const [port, folder, { certFile, keyFile, caFile }] = [await freePort(), scratchDir(t), makeCertificates(t)];
  const places = { port, folder, certFile, keyFile, caFile, server: (await Remote.start(t)).url, issuer: (await Issuer.start(t)).url };
  const variables = Object.entries(EDGE.host).map(([name, value]) => [name, value.replace(/\{(\w+)\}/, (_, place) => places[place])]);
  await startOn(t, port, [BRIDGE, "edge"], Object.fromEntries(variables));
  await until(() => readdirSync(folder).includes("port"), "the port's file");
  const { code, stderr } = await runToEnd(t, ["edge", places.server, "--port", "0"], { env: { MCP_BRIDGE_SHA256: "0".repeat(64) } });
  assert.ok(code !== 0 && stderr.includes("--sha256"), stderr);
});
