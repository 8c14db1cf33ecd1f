// A plugin's verdicts and failures, under every verb.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runToEnd } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { Session } from "../support/http-client.ts";
import { converse, folderWith, parseLines, stdioScripted } from "../support/intercepted.ts";
import { Code, echo, elicit, FRAGILE_JSON, notification, request, textOf } from "../support/messages.ts";
import { ROUTES } from "../support/tools.ts";
import { built, SHARED_CACHE } from "../support/wasm.ts";

const UNRULY = built("unruly-plugin");
const PLUGIN = ["--plugin", UNRULY, "--plugin-timeout", "1", "--plugin-memory", "32MiB"];
const options = { env: SHARED_CACHE };

for (const [route, start] of Object.entries(ROUTES)) {
  test(route, async (t) => {
    const { ask, calls } = await start(t, [...PLUGIN, "--deny-tool", "wipe"], { list: () => ({ tools: [] }) });
    let id = 0;
    const say = (text) => ask(echo(++id, text));

    await t.test("passes, replaces and answers", async () => {
      for (const [sent, expected] of [["plain", "plain"], ["in:replace", "replaced"], ["out:replace", "replaced"], ["in:answer", "from the plugin"]]) {
        assert.equal(textOf(await say(sent)), expected);
      }
      assert.equal(calls().length, 3);
    });

    await t.test("the tool policy has the last word", async () => {
      assert.match((await say("in:rename")).error.message, /wipe is denied/);
    });

    for (const [order, cause, isFatal] of [
      ["refuse", /refused the message: as ordered/, false],
      ["reid", /changed a message's kind, method or id/, false],
      ["garble", /something that is none/, false],
      ["trap", /trapped/, true],
      ["spin", /--plugin-timeout/, true],
      ["grow", /--plugin-memory/, true],
      ["environment", /granted no import/, true],
      ["files", /granted no import/, true],
    ]) {
      await t.test(`"${order}" fails that message alone`, async () => {
        for (const hook of ["in", "out"]) {
          const [count, before] = [Number(textOf(await say("in:count"))), calls().length];
          const { error } = await say(`${hook}:${order}`);
          assert.equal(error?.code, Code.plugin);
          assert.match(error.message, /^the plugin unruly-plugin\.wasm /);
          assert.match(error.message, cause);
          assert.equal(calls().length - before, hook === "in" ? 0 : 1);
          assert.equal(Number(textOf(await say("in:count"))), isFatal ? 1 : count + 1);
        }
      });
    }
  });
}

test("what passes keeps its bytes, and the last lines are not lost at the exit", async (t) => {
  const lines = [`{"jsonrpc":"2.0","method":"x","params":${FRAGILE_JSON}}`, "text", "é".repeat(2_000_000)];
  const { stdout, code } = await converse(t, [...PLUGIN, "cat"], lines, options);
  assert.ok(code === 0 && stdout === lines.map((line) => `${line}\n`).join(""));
});

test("each message of a batch is judged, and a refused notification is dropped", async (t) => {
  const { stdout } = await converse(t, [...PLUGIN, "cat"], [[request(1, "in:refuse"), notification("in:refuse"), notification("fine")]], options);
  assert.deepEqual(parseLines(stdout).map(({ method, error }) => method ?? error.code), [Code.plugin, "fine"]);
});

test("a line that is too large to judge does not pass", async (t) => {
  const { stdout } = await converse(t, [...PLUGIN, "--max-message", "1k", "cat"], [echo(1, "x".repeat(300_000))], options);
  assert.deepEqual(parseLines(stdout).map(({ id, error }) => [id, error.code]), [[1, Code.tooLarge]]);
});

test("a server's request that is refused is answered with the error", async (t) => {
  const { child, client } = await stdioScripted(t, PLUGIN, options);
  child.send(elicit("out:refuse"));
  assert.equal((await child.answer("out:refuse")).error.code, Code.plugin);
  assert.deepEqual(client.all, []);
});

test("stderr is judged too", async (t) => {
  const { stderr } = await converse(t, [...PLUGIN, "sh", "-c", "printf 'a err:replace\\nb err:refuse\\nc\\n' >&2"], [], options);
  assert.equal(stderr, "a replaced\nc\n");
});

test("a busy plugin does not stall another connection", async (t) => {
  const { url } = await serveScripted(t, ["--plugin", UNRULY, "--plugin-timeout", "1h"], options);
  (await Session.open(url)).send(echo(1, "in:spin"));
  assert.equal((await fetch(new URL("/health", url))).status, 200);
});

test("plugins run in the order given, outwards from the client", async (t) => {
  const redactor = `${built("redactor")}={"secrets":["replaced"]}`;
  const said = async (...plugins) => (await converse(t, [...plugins.flatMap((plugin) => ["--plugin", plugin]), "echo", "out:replace"], [], options)).stdout;
  assert.deepEqual([await said(redactor, UNRULY), await said(UNRULY, redactor)], ["[redacted]\n", "replaced\n"]);
});

test("a config names a plugin and its section, but only if the user named the config", async (t) => {
  const config = { plugins: [{ name: "Redactor", pluginPath: "r.wasm", configSection: "hide" }], hide: { secrets: ["hunter2"] } };
  const cwd = folderWith(t, { "devproxyrc.json": config });
  copyFileSync(built("redactor"), join(cwd, "r.wasm"));
  assert.equal((await converse(t, ["-c", "devproxyrc.json", "echo", "hunter2"], [], { ...options, cwd })).stdout, "[redacted]\n");
  const found = await converse(t, ["echo", "hunter2"], [], { ...options, cwd });
  assert.deepEqual([found.code, found.stdout], [2, ""]);
  assert.match(found.stderr, /-c/);
});

for (const [name, plugin, cause] of [
  ["a missing file", "absent.wasm", /absent\.wasm/],
  ["another kind of component", built("wasm-server"), /mcp-bridge:plugin\/hooks/],
  ["a config that is no object", `${UNRULY}=["secret-1"]`, /expected a JSON object/],
  ["a config that is refused", `${UNRULY}={"unwanted":"secret-1"}`, /refuses its config: it has an unwanted key/],
  ["a trap at the start", `${UNRULY}={"a":"config:trap"}`, /trapped/],
]) {
  test(`${name} stops the start`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["serve", "--demo", "--port", "0", "--plugin", plugin], options);
    assert.notEqual(code, 0);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /listening|secret-1/);
  });
}
