// Every released verb, flag and form of value is still understood. The other suites check what each one does.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BRIDGE, runToEnd } from "../support/bridge.ts";
import { echo, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { readFixture } from "./fixtures.ts";

/** The keys are the verbs that take those flags. */
const FLAGS = Object.entries(readFixture("flags.json"));
const OTHER_LINES = [
  ...["connect", "serve", "stdio", "edge"].map((verb) => `run core.wasm ${verb}`),
  ...["connect", "login", "logout"].map((verb) => `${verb} http://127.0.0.1:8001/mcp 8002`),
  ...["bash", "elvish", "fish", "powershell", "zsh"].map((shell) => `completions ${shell}`),
  "doctor http://127.0.0.1:8001/mcp",
  "pins pins.json",
  "export bridge.wasm",
];

/** The variable stops an edge once it has judged its flags. */
const run = (line) => spawnSync(BRIDGE, line.split(" "), { encoding: "utf8", env: { MCP_BRIDGE_NEVER_RELEASED: "1" }, timeout: 30_000 });
/** Words are read in order, so help is shown only if all before it were good. Nothing is started. */
const refusedAmong = (lines) => lines.filter((line) => run(`${line} --help`).status !== 0);

for (const verb of new Set(FLAGS.flatMap(([verbs]) => verbs.split(" ")))) {
  test(`${verb} takes its released flags`, () => {
    const lines = FLAGS.filter(([verbs]) => verbs.split(" ").includes(verb)).flatMap(([, flags]) => flags.map((flag) => `${verb} ${flag}`));
    assert.deepEqual(refusedAmong([...lines, `${verb} --never-released`]), [`${verb} --never-released`]);
  });
}

test("edge still honours its flags, of all those of connect that it can read", () => {
  const flags = FLAGS.filter(([verbs]) => verbs.includes("edge")).flatMap(([, flags]) => flags);
  assert.deepEqual([...flags, "--trace"].filter((flag) => run(`edge ${flag}`).stderr.includes("does not take")), ["--trace"]);
});

test("the other verbs, the arguments and the ways to ask for help are as they were", () => {
  assert.deepEqual(refusedAmong(OTHER_LINES), []);
  for (const flag of ["-h", "--help", "--help-all", "-V", "--version"]) assert.match(run(flag).stdout, /Usage: |^mcp-bridge-host \d/, flag);
});

test("an exported core runs with no verb", async (t) => {
  const file = join(scratchDir(t), "bridge.wasm");
  await runToEnd(t, ["export", file]);
  assert.equal(readFileSync(file, "latin1").slice(0, 4), "\0asm");
  const client = await new StdioClient(t, ["run", file], { env: { TARGET_URL: (await Remote.start(t)).url } }).handshake();
  assert.equal(textOf(await client.ask(echo(1, "hello"))), "hello");
});

test("demo-server, which is hidden, serves on stdio", async (t) => {
  const client = await new StdioClient(t, ["demo-server"]).handshake();
  assert.equal(textOf(await client.ask(echo(1, "hello"))), "hello");
});
