// Cranelift and wasmtime are most of a build. Cargo's plans for the recipes, which compile nothing, show how often they are built.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { test } from "node:test";

const cwd = resolve(import.meta.dirname, "../..");

/** The recipe's commands that compile this workspace, as arguments of cargo. */
function commandsOf(recipe) {
  const { stderr, status } = spawnSync("just", ["--dry-run", recipe], { cwd, encoding: "utf8" });
  assert.equal(status, 0, stderr);
  const commands = [...stderr.matchAll(/cargo ((?:build|rustc|test|clippy) .*?)(?: -- | "\$@"|$)/gm)].map(([, words]) => words.replace("clippy", "check"));
  assert.ok(commands.length, `${recipe} runs cargo`);
  return commands.filter((words) => !words.includes("--manifest-path")).map((words) => words.split(/ +/));
}

/** The distinct builds of `crate` for this machine. */
function buildsOf(crate, recipes) {
  const builds = recipes.flatMap(commandsOf).flatMap((args) => {
    const options = { cwd, env: { ...process.env, RUSTC_BOOTSTRAP: "1" }, maxBuffer: Infinity };
    const { units } = JSON.parse(execFileSync("cargo", [...args, "--quiet", "--unit-graph", "-Zunstable-options"], options));
    const identify = (unit) => {
      const parts = [unit.pkg_id, unit.mode, unit.features, { ...unit.profile, name: "" }];
      return (unit.identity ??= createHash("sha256").update(JSON.stringify([parts, unit.dependencies.map(({ index }) => identify(units[index])).sort()])).digest("hex"));
    };
    return units.filter(({ target, mode, platform }) => target.name === crate && mode === "build" && !platform).map(identify);
  });
  return new Set(builds).size;
}

for (const crate of ["cranelift_codegen", "wasmtime"]) {
  test(`${crate} is compiled once for the release, once for all other recipes, and not for the core's tests`, () => {
    const recipes = [["build"], ["demo", "check", "windows", "lint-windows", "macos"], ["guest"]];
    assert.deepEqual(recipes.map((names) => buildsOf(crate, names)), [1, 1, 0]);
  });
}
