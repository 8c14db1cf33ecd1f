// The example Worker under wrangler, by the steps in docs/edge.md.
import assert from "node:assert/strict";
import { copyFileSync, cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { after, before, test } from "node:test";
import { parseEnv } from "node:util";
import { BRIDGE, serve } from "../support/bridge.ts";
import { scratchDir } from "../support/scratch.ts";
import { connectCaller, ERAS } from "./clients.ts";
import { ROOT, run, start } from "./programs.ts";

const NOT_IN_A_CLONE = ["core", ".wrangler", ".dev.vars", "bridge.wasm"];
const home = scratchDir({ after });
const place = {
  cwd: join(home, "worker"),
  env: { HOME: home, TMPDIR: home, NO_COLOR: "1", WRANGLER_SEND_METRICS: "false", CLOUDFLARE_CF_FETCH_ENABLED: "false", WRANGLER_HIDE_BANNER: "true" },
};

before(async () => {
  // Hiding the banner stops wrangler's usual check for updates. After an error it checks anyway, unless it has a fresh answer.
  mkdirSync(join(home, "update-check"));
  writeFileSync(join(home, "update-check/wrangler-latest.json"), JSON.stringify({ latest: null, lastUpdate: Date.now() }));
  cpSync(join(ROOT, "examples/edge/workerd"), place.cwd, { recursive: true, filter: (path) => !NOT_IN_A_CLONE.includes(basename(path)) });
  await run([BRIDGE, "export", "bridge.wasm"], place);
  await run(["./build.sh", "bridge.wasm"], place);
  copyFileSync(join(place.cwd, ".dev.vars.example"), join(place.cwd, ".dev.vars"));
});

test("the manual names the versions of wrangler and jco that are tested", () => {
  const { devDependencies } = JSON.parse(readFileSync(join(ROOT, "tests/package.json"), "utf8"));
  const named = readFileSync(join(ROOT, "docs/edge.md"), "utf8").match(/(wrangler|@bytecodealliance\/jco)@\S+/g);
  assert.deepEqual(new Set(named), new Set(["wrangler", "@bytecodealliance/jco"].map((name) => `${name}@${devDependencies[name]}`)));
});

test("wrangler deploy --dry-run bundles the core with no warning, and leaves out the local keys", async () => {
  const bundle = join(home, "bundle");
  const { stdout, stderr } = await run(["wrangler", "deploy", "--dry-run", "--outdir", bundle], place);
  assert.equal(stderr, "");
  const modules = (folder) => readdirSync(folder).filter((name) => name.endsWith(".wasm")).map((name) => name.replace(/^[0-9a-f]+-/, "")).sort();
  assert.deepEqual(modules(bundle), modules(join(place.cwd, "core")));
  assert.match(stdout, /TARGET_URL \("https:\/\/example.com\/mcp"\)/);
  assert.doesNotMatch(stdout, /MCP_BRIDGE_(API_KEY|SECRET)/);
});

test("wrangler dev carries the calls of both eras, and asks for the key", async (t) => {
  const file = join(place.cwd, ".dev.vars");
  const { port } = await serve(t, ["--demo"]);
  writeFileSync(file, readFileSync(file, "utf8").replace(":9000/", `:${port}/`));
  const headers = { "X-API-Key": parseEnv(readFileSync(file, "utf8")).MCP_BRIDGE_API_KEY };
  const wrangler = await start(t, ["wrangler", "dev", "--local", "--ip", "127.0.0.1", "--port", "0", "--inspector-port", "0"], place, "SIGTERM");
  const [, origin] = await wrangler.until((output) => /Ready on (http:\S+)\s/.exec(output), "wrangler to be ready");
  for (const revision of ERAS) {
    const caller = await connectCaller(t, revision, `${origin}/mcp`, headers);
    assert.deepEqual(await caller.tools(), ["echo", "countdown"]);
    assert.equal(await caller.call("echo", revision), revision);
  }
  assert.equal((await fetch(`${origin}/mcp`, { method: "POST" })).status, 401);
});
