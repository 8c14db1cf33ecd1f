import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { folderWith } from "../support/intercepted.ts";
import { summary } from "./outcome.ts";
import { runCargoSuite, runNodeSuite } from "./suites.ts";

// With this, an inner `node --test` would take itself for a part of this run.
beforeEach(() => delete process.env.NODE_TEST_CONTEXT);

const inFolder = (t, files) => ({ cwd: folderWith(t, files), show() {} });
const runNode = (t, code) => runNodeSuite(`node --test "*.test.mjs"`, inFolder(t, code ? { "a.test.mjs": `import { test } from "node:test"; ${code}` } : {}));
const runRust = (t, code) => runCargoSuite("rustc --test a.rs 2>&1 && ./a", inFolder(t, { "a.rs": code }));

test("the summary counts every suite, and says which tests failed or were skipped, and why", async (t) => {
  const node = await runNode(t, `
    test("good", (t) => t.test("inner", () => {}));
    test("bad", () => { throw new Error("too\\n  late"); });
    for (const name of ["one", "two"]) test(name, { skip: "no schemas" }, () => {});`);
  const rust = await runRust(t, `#[test] fn good() {} #[test] fn bad() { panic!() } #[test] #[ignore = "no namespaces"] fn left() {}`);
  assert.deepEqual(summary([{ ...node, name: "node", seconds: 1 }, { ...rust, name: "rust", seconds: 2 }]).split("\n"), [
    "Summary of all suites",
    "  node  2 passed, 1 failed, 2 skipped, in 1 s",
    "  rust  1 passed, 1 failed, 1 skipped, in 2 s",
    "Skipped 2 in node: no schemas",
    "Skipped 1 in rust: no namespaces",
    "Failed in node: a.test.mjs: bad",
    "    a.test.mjs:3: too late",
    "Failed in rust: bad",
    "3 passed, 2 failed, 3 skipped",
  ]);
});

test("a suite that does not build, crashes or finds no test has failed", async (t) => {
  const outcomes = [
    await runRust(t, "not Rust"),
    await runRust(t, ""),
    await runRust(t, "#[test] fn dies() { std::process::abort() }"),
    await runNode(t, "not JavaScript"),
    await runNode(t, `test("dies", () => process.kill(process.pid, "SIGKILL"));`),
    await runNode(t),
  ];
  assert.deepEqual(outcomes.map(({ passed, failed }) => [passed, failed.length]), outcomes.map(() => [0, 1]));
});
