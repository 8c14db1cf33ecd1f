import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { caller, confine, order, probe } from "../support/confined.ts";
import { Session } from "../support/http-client.ts";

const LIMITS = ["--max-server-memory", "128MiB", "--max-server-processes", "4", "--max-server-files", "40"];

for (const [tool, mebibytes] of [["fill", 300], ["fill shared memory", 300], ["fill in children", 70]]) {
  test(`a server is killed when "${tool}" takes it past its memory, and the next one works`, async (t) => {
    const { url, bridge } = await serve(t, ["--sandbox", ...LIMITS, "--", ...probe()]);
    const session = await Session.open(url);
    assert.equal(await caller(session)("fill", 20), "done");
    await session.ask(order(tool, mebibytes));
    await bridge.logged(/SIGKILL.*was killed for using more than --max-server-memory, 128 MiB/);
    assert.equal(await caller(session)("fill", 20), "done");
  });
}

test("processes are limited, and threads do not count", async (t) => {
  const { call, bridge } = await confine(t, LIMITS);
  assert.deepEqual([await call("start threads", 10), await call("start processes", 3)], ["done", "done"]);
  assert.doesNotMatch(bridge.stderr, /was refused/);
  assert.equal(await call("start processes", 1), "EAGAIN");
  await bridge.logged(/refused a process beyond --max-server-processes 4/);
});

test("open files are limited, and an exit after that names the limit", async (t) => {
  const session = await Session.open((await serve(t, ["--sandbox", ...LIMITS, "--", ...probe()])).url);
  assert.deepEqual([await caller(session)("open files", 30), await caller(session)("open files", 10)], ["done", "EMFILE"]);
  assert.match((await session.ask(order("exit", 1))).error.message, /refused a file beyond --max-server-files 40/);
});

test("Node works under all three, for a user who is not root, until it outgrows one", async (t) => {
  const flags = ["stdio", "--sandbox", "--max-server-memory", "128MiB", "--max-server-processes", "1", "--max-server-files", "40"];
  const run = (script) => runToEnd(t, [...flags, "node", "-e", script], { launcher: ["unshare", "--map-user=1000", "--map-group=1000"] });
  const sound = await run("fs.promises.readdir('/usr').then(() => console.log(process.getuid(), child_process.spawnSync('true').error.code))");
  assert.equal(sound.stdout, "1000 EAGAIN\n", sound.stderr);
  const greedy = await run("const held = []; setInterval(() => held.length < 40 && held.push(Buffer.alloc(1e7, 1)), 1)");
  assert.equal(greedy.code, 137);
  assert.match(greedy.stderr, /--max-server-memory/);
});
