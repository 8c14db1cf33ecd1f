// The release binary on old systems and old processors, and a build by Cargo alone.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { assertBridges, EVERYTHING, NATIVE, packed, PYTHON, ROOT, run } from "../install/packed.ts";
import { BRIDGE, serve } from "../support/bridge.ts";
import { scratchDir } from "../support/scratch.ts";

const WHEEL = packed(new RegExp(`manylinux.*${NATIVE.split("-")[0]}\\.whl$`));

test("the binary needs only glibc 2.17, and auditwheel agrees with the wheel's tag", () => {
  const dynamic = run("readelf", ["--dynamic", "--version-info", BRIDGE], { maxBuffer: Infinity });
  assert.doesNotMatch(dynamic, /RPATH|RUNPATH|libgcc_s/);
  assert.equal(Math.max(...[...dynamic.matchAll(/GLIBC_2\.(\d+)/g)].map(([, minor]) => Number(minor))), 17);
  const [, tag] = /consistent with the following platform tag: "(\w+)"/.exec(run(PYTHON, ["-m", "auditwheel", "show", WHEEL]).replace(/\s+/g, " "));
  assert.ok(WHEEL.endsWith(`-${tag}.whl`), tag);
});

// Nehalem has SSE4.2 and no AVX. qemu64 lacks SSE4.2 too, so the core is compiled at the start.
for (const [processor, compiles] of process.arch === "x64" ? [["Nehalem", false], ["qemu64", true]] : []) {
  test(`the core runs on an emulated ${processor} processor`, async (t) => {
    const [cache, { url }] = [scratchDir(t), await serve(t, ["--", ...EVERYTHING])];
    const emulated = ["env", `MCP_BRIDGE_CACHE_DIR=${cache}`, "qemu-x86_64", "-cpu", processor, BRIDGE];
    // A client would give up while the emulator compiles.
    execFileSync(emulated[0], [...emulated.slice(1), "connect", url], { input: "", stdio: "pipe" });
    await assertBridges(t, emulated, ["connect", url]);
    await assertBridges(t, emulated);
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
