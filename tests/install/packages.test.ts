// Each way to install, outside the checkout. What is installed joins the official client to a real server.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { connectClient } from "../interop/clients.ts";
import { BRIDGE, serve } from "../support/bridge.ts";
import { MODERN } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";

const ROOT = resolve(import.meta.dirname, "../..");
const EVERYTHING = [process.execPath, fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"))];
const PYTHON = process.env.MCP_BRIDGE_PYTHON ?? "python3";

const dist = scratchDir({ after });
execFileSync(join(ROOT, "packaging/pack.sh"), [BRIDGE, dist]);
const packed = (ending) => join(dist, readdirSync(dist).find((name) => name.endsWith(ending)));

async function assertBridges(t, command, args = ["stdio", "--translate", ...EVERYTHING]) {
  const { call } = await connectClient(t, MODERN, { command: [...command, ...args] });
  assert.equal(await call("echo", { message: "hello" }), "Echo: hello");
}

test("the archive holds the binary, its core, the WIT, completions and the licence", async (t) => {
  const folder = scratchDir(t);
  execFileSync("tar", ["-xzf", packed(".tar.gz"), "-C", folder, "--strip-components=1"]);
  for (const file of ["LICENSE", "wit/core.wit", "wit/plugin/plugin.wit"]) assert.deepEqual(readFileSync(join(folder, file)), readFileSync(join(ROOT, file)));
  assert.match(readFileSync(join(folder, "completions/mcp-bridge-host.zsh"), "utf8"), /^#compdef mcp-bridge-host/);
  const binary = join(folder, "mcp-bridge-host");
  await assertBridges(t, [binary]);
  await assertBridges(t, ["env", `MCP_BRIDGE_CACHE_DIR=${folder}`, binary, "run", join(folder, "bridge.wasm")]);
});

test("the binary looks for no library in the folders of the machine that built it", () => {
  assert.doesNotMatch(execFileSync("readelf", ["--dynamic", BRIDGE], { encoding: "utf8" }), /RPATH|RUNPATH/);
});

test("npx runs the npm package", async (t) => {
  const folder = scratchDir(t);
  await assertBridges(t, ["env", "-C", folder, "npx", "--yes", "--offline", "--cache", folder, `file:${packed(".tgz")}`]);
});

test("uvx runs the wheel", async (t) => {
  const folder = scratchDir(t);
  const uvx = [PYTHON, "-m", "uv", "tool", "run", "--offline", "--cache-dir", scratchDir(t), "--python", PYTHON];
  await assertBridges(t, ["env", "-C", folder, ...uvx, "--from", packed(".whl"), "mcp-bridge-host"]);
});

test("pip installs the wheel", async (t) => {
  const folder = scratchDir(t);
  execFileSync(PYTHON, ["-m", "pip", "install", "--quiet", "--no-index", "--target", folder, packed(".whl")], { stdio: "pipe" });
  await assertBridges(t, [join(folder, "bin/mcp-bridge-host")]);
});

// Nehalem has SSE4.2 and no AVX. qemu64 lacks SSE4.2 too, so the core is compiled at the start.
for (const [processor, compiles] of process.arch === "x64" ? [["Nehalem", false], ["qemu64", true]] : []) {
  test(`the core runs on an emulated ${processor} processor`, async (t) => {
    const [cache, { url }] = [scratchDir(t), await serve(t, ["--", ...EVERYTHING])];
    const emulated = ["env", `MCP_BRIDGE_CACHE_DIR=${cache}`, "qemu-x86_64", "-cpu", processor, BRIDGE];
    // A client would give up while the emulator compiles.
    execFileSync(emulated[0], [...emulated.slice(1), "connect", url], { input: "", stdio: "pipe" });
    await assertBridges(t, emulated, ["connect", url]);
    assert.equal(existsSync(join(cache, "compiled")), compiles);
  });
}

test("cargo installs the last commit from a git URL", async (t) => {
  const folder = scratchDir(t);
  // The libraries of the dev profile are used again; only our own crates are compiled.
  const target = dirname(dirname(BRIDGE));
  const quickly = ["--debug", "--target-dir", target];
  // Cargo would take the commit's core, which is newer than any file here, for that of the working tree.
  const ours = ["guest", "gate", "common"].map((name) => `--package=mcp-bridge-${name}`);
  t.after(() => execFileSync("cargo", ["clean", "--quiet", ...ours, "--profile=component", "--target=wasm32-unknown-unknown", "--target-dir", join(target, "guest")], { cwd: ROOT }));
  execFileSync("cargo", ["install", "--quiet", "--locked", "--root", folder, ...quickly, "--git", pathToFileURL(ROOT).href, "mcp-bridge-host"], { cwd: folder });
  await assertBridges(t, [join(folder, "bin/mcp-bridge-host")]);
});
