import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { runToEnd } from "../support/bridge.ts";
import { echo, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";

const COMPONENT_PREAMBLE = Buffer.from("\0asm\x0d\0\x01\0", "latin1");
const core = join(scratchDir({ after }), "bridge.wasm");
const cache = scratchDir({ after });

before(async () => assert.equal((await runToEnd({ after }, ["export", core])).code, 0));

async function echoThroughCore(t, argsFor = (url) => ["connect", url], envFor = () => ({})) {
  const { url } = await Remote.start(t);
  const client = new StdioClient(t, ["run", core, ...argsFor(url)], { env: { MCP_BRIDGE_CACHE_DIR: cache, ...envFor(url) } });
  await client.handshake();
  assert.equal(textOf(await client.ask(echo(1, "hello"))), "hello");
}

function compiledCore() {
  const files = readdirSync(cache, { recursive: true }).map((name) => join(cache, name));
  const [path] = files.sort((a, b) => statSync(b).size - statSync(a).size);
  const { ino, mtimeMs } = statSync(path);
  return { path, ino, mtimeMs };
}

test("export writes a component", () => {
  assert.deepEqual(readFileSync(core).subarray(0, 8), COMPONENT_PREAMBLE);
});

test("export to a folder that does not exist fails by name", async (t) => {
  const { code, stderr } = await runToEnd(t, ["export", join(scratchDir(t), "nowhere", "bridge.wasm")]);
  assert.equal(code, 1);
  assert.match(stderr, /nowhere/);
});

test("run compiles a core once, then uses the cache", async (t) => {
  await echoThroughCore(t);
  const first = compiledCore();
  await echoThroughCore(t);
  assert.deepEqual(compiledCore(), first);
});

test("a bare run connects to TARGET_URL", (t) => echoThroughCore(t, () => [], (url) => ({ TARGET_URL: url })));

test("run takes a URL, or connect's flags, in the place of a verb", async (t) => {
  for (const flags of [[], ["--target-url"], ["--timeout", "30"]]) await echoThroughCore(t, (url) => [...flags, url]);
});

test("run survives a damaged cache", async (t) => {
  await echoThroughCore(t);
  writeFileSync(compiledCore().path, "damaged");
  await echoThroughCore(t);
});

test("a bare run without TARGET_URL asks for it", async (t) => {
  const { code, stderr } = await runToEnd(t, ["run", core], { env: { MCP_BRIDGE_CACHE_DIR: cache } });
  assert.equal(code, 2);
  assert.match(stderr, /TARGET_URL/);
});

for (const [name, fileFor, cause] of [
  ["text", (t) => scratchFile(t, "not wasm"), /component/i],
  ["a core module", (t) => scratchFile(t, Buffer.from("\0asm\x01\0\0\0", "latin1")), /component/i],
  ["a component with another interface", (t) => scratchFile(t, COMPONENT_PREAMBLE), /interface/i],
  ["a missing file", (t) => join(scratchDir(t), "absent.wasm"), /absent\.wasm/],
]) {
  test(`run says what is wrong with ${name}`, async (t) => {
    const { code, stdout, stderr } = await runToEnd(t, ["run", fileFor(t), "serve", "--demo", "--port", "0"]);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, cause);
  });
}
