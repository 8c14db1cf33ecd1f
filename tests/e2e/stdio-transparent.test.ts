import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Bridge, runToEnd } from "../support/bridge.ts";
import { converse, fileNamed, mocking, saying, stdioScripted } from "../support/intercepted.ts";
import { echo, FRAGILE_JSON } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

const NOISE = createHash("shake256", { outputLength: 3 << 20 }).update("noise").digest();
const BYTES = Buffer.concat([Buffer.from(`${FRAGILE_JSON}\r\n\n\r\n\0`), NOISE, Buffer.from('{"unfinished":')]);

function collect(stream) {
  const chunks = [];
  stream.on("data", (chunk) => chunks.push(chunk));
  return () => Buffer.concat(chunks);
}

for (const [mode, flagsFor] of Object.entries({
  "with nothing on": () => [],
  "with interceptors on": (t) => [...mocking(t, saying({ tool: "other" }, "")), "--latency", "0..1ms", "--record", join(scratchDir(t), "recording")],
})) {
  test(`${mode}, any bytes pass to stdin and from stdout`, async (t) => {
    const bridge = new Bridge(t, ["stdio", ...flagsFor(t), "cat"]);
    const stdout = collect(bridge.child.stdout);
    bridge.child.stdin.end(BYTES);
    assert.deepEqual([(await bridge.exited()).code, bridge.stderr], [0, ""]);
    assert.ok(stdout().equals(BYTES));
  });

  test(`${mode}, any bytes pass from stderr`, async (t) => {
    const swapStreams = ["sh", "-c", 'exec "$@" 3>&1 1>&2 2>&3', "sh"];
    const bridge = new Bridge(t, ["stdio", ...flagsFor(t), "sh", "-c", "cat >&2"], { launcher: swapStreams });
    const stderr = collect(bridge.child.stdout);
    bridge.child.stdin.end(BYTES);
    assert.deepEqual([(await bridge.exited()).code, bridge.stderr], [0, ""]);
    assert.ok(stderr().equals(BYTES));
  });

  test(`${mode}, prompts and keys with no newline appear while the other side waits`, async (t) => {
    const script = 'printf "Go? "; printf "hint" >&2; key=$(head -c 1); echo "got $key"';
    const bridge = new Bridge(t, ["stdio", ...flagsFor(t), "sh", "-c", script]);
    const stdout = collect(bridge.child.stdout);
    await until(() => String(stdout()) === "Go? " && bridge.stderr === "hint", "the prompts");
    bridge.child.stdin.write("y");
    await bridge.exited();
    assert.equal(String(stdout()), "Go? got y\n");
  });

  test(`${mode}, the end of stdin, later output and the exit code pass`, async (t) => {
    const { code, stdout } = await converse(t, [...flagsFor(t), "sh", "-c", "wc -l | tr -d ' '; printf bye; exit 42"], ["a", "b"]);
    assert.deepEqual([code, stdout], [42, "2\nbye"]);
  });

  for (const signal of ["INT", "TERM", "HUP", "QUIT", "USR2", "ALRM", "WINCH"]) {
    test(`${mode}, SIG${signal} is the command's to handle`, async (t) => {
      const script = `process.on("SIG${signal}", () => process.exit(7)); process.stdin.resume(); console.error("ready")`;
      const bridge = new Bridge(t, ["stdio", ...flagsFor(t), process.execPath, "-e", script]);
      await bridge.logged(/ready/);
      bridge.child.kill(`SIG${signal}`);
      assert.equal((await bridge.exited()).code, 7);
    });
  }

  for (const [ending, end] of Object.entries({
    "the command exits": ({ child }) => child.exit(0),
    "the bridge is killed": ({ client }) => client.bridge.child.kill("SIGKILL"),
  })) {
    test(`${mode}, no process is left when ${ending}`, async (t) => {
      const running = await stdioScripted(t, flagsFor(t));
      running.child.spawn(false);
      const descendant = await running.children.next();
      end(running);
      await Promise.all([running.child.gone(), descendant.gone(), running.client.bridge.exited()]);
    });
  }
}

test("death by a signal is reported as a shell reports it", async (t) => {
  assert.equal((await converse(t, ["sh", "-c", "kill -KILL $$"])).code, 137);
});

test("flags after the command are the command's", async (t) => {
  const { stdout, stderr } = await converse(t, ["printf", "%s,", "--trace", "-c", "--help"]);
  assert.deepEqual([stdout, stderr], ["--trace,-c,--help,", ""]);
});

test("a command that cannot start is named, and exits with 1", async (t) => {
  const { code, stdout, stderr } = await converse(t, ["no-such-program"]);
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /no-such-program/);
});

test("with --log-file, stdout and stderr hold the command's output alone", async (t) => {
  const log = join(scratchDir(t), "log");
  const config = fileNamed(t, "config.json", { plugins: [{ name: "UnheardOfPlugin" }] });
  const { stdout, stderr } = await runToEnd(t, ["stdio", "--log-level", "trace", "--log-file", log, "-c", config, "cat"], { input: "hello" });
  assert.deepEqual([stdout, stderr], ["hello", ""]);
  assert.match(readFileSync(log, "utf8"), /UnheardOfPlugin/);
});

for (const [signal, code] of [["SIGINT", 130], ["SIGTERM", 143]]) {
  test(`with no command, ${signal} ends the bridge`, async (t) => {
    const client = new StdioClient(t, ["stdio", ...mocking(t, saying({ tool: "echo" }, "mocked"))]);
    await client.ask(echo(1, ""));
    client.bridge.child.kill(signal);
    assert.equal((await client.bridge.exited()).code, code);
    assert.match(client.bridge.stderr, new RegExp(`^\\S+ mcp-bridge: warning: ended by ${signal}\\n$`));
  });
}
