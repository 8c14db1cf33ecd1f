import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { Children, serveScripted } from "../support/children.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";

const pick = (env, expected) => Object.fromEntries(Object.keys(expected).map((name) => [name, env[name]]));

test("arguments reach the child as they are, with no shell", async (t) => {
  const children = await Children.prepare(t);
  const args = ["$HOME", "*", "a b", "", "|", "--port", "é"];
  await serve(t, ["--", ...children.command, ...args]);
  assert.deepEqual((await children.next()).identity.args, args);
});

test("--stdio splits words like a shell, and expands nothing", async (t) => {
  const children = await Children.prepare(t);
  const command = children.command.map((word) => `'${word}'`).join(" ");
  await serve(t, ["--stdio", String.raw`${command}  "a b" 'c | d' *.txt x? #tag $HOME "" C:\Users\me --name="e f"`]);
  assert.deepEqual((await children.next()).identity.args, ["a b", "c | d", "*.txt", "x?", "#tag", "$HOME", "", String.raw`C:\Users\me`, "--name=e f"]);
});

test("--cwd sets the child's folder", async (t) => {
  const dir = scratchDir(t);
  assert.equal((await serveScripted(t, ["--cwd", dir])).child.identity.cwd, realpathSync(dir));
});

test("--env beats a later env file, which beats an earlier one, which beats what is inherited", async (t) => {
  const flags = ["--env", "D=flag=1", "--env-file", scratchFile(t, "B=first\nC=first\nD=first"), "--env-file", scratchFile(t, "C=second\nD=second")];
  const { child } = await serveScripted(t, flags, { env: { A: "inherited", B: "inherited" } });
  const expected = { A: "inherited", B: "first", C: "second", D: "flag=1" };
  assert.deepEqual(pick(child.identity.env, expected), expected);
});

const ENV_FILE = `PLAIN=value
# a comment

export EXPORTED=yes
  SPACED = padded  
EMPTY=
PASSWORD=pa$$word$PLAIN
URL=a=b#fragment
COMMENTED=value # a comment
DOUBLE="a # $PLAIN"
SINGLE='b "c" \\n'
LINES="one
two"
UNICODE=é😀`;
const ENV_VALUES = { PLAIN: "value", EXPORTED: "yes", SPACED: "padded", EMPTY: "", PASSWORD: "pa$$word$PLAIN", URL: "a=b#fragment", COMMENTED: "value", DOUBLE: "a # $PLAIN", SINGLE: 'b "c" \\n', LINES: "one\ntwo", UNICODE: "é😀" };

for (const [form, content] of Object.entries({ "LF": ENV_FILE, "CRLF and a BOM": `\uFEFF${ENV_FILE.replaceAll("\n", "\r\n")}\r\n` })) {
  test(`an env file with ${form} allows export, comments and quotes, and expands nothing`, async (t) => {
    const { child } = await serveScripted(t, ["--env-file", scratchFile(t, content)]);
    assert.deepEqual(pick(child.identity.env, ENV_VALUES), ENV_VALUES);
  });
}

test("the bridge's own key does not reach the child", async (t) => {
  const { child } = await serveScripted(t, ["--api-key", "secret-1"], { env: { MCP_BRIDGE_API_KEY: "secret-2" } });
  assert.doesNotMatch(JSON.stringify(child.identity), /secret-/);
});

for (const [name, argsFor, cause] of [
  ["a command that does not exist", () => ["--", "no-such-server"], /no-such-server/],
  ["a command that does not exist, under --isolate session,", () => ["--isolate", "session", "--", "no-such-server"], /no-such-server/],
  ["an unreadable env file", () => ["--env-file", "absent.env", "--demo"], /absent\.env/],
  ["an env file with an open quote", (t) => ["--env-file", scratchFile(t, 'A=1\nB="secret-1\n'), "--demo"], /line 2|:2\b/],
  ["a --cwd that does not exist", () => ["--cwd", "absent-folder", "--demo"], /absent-folder/],
]) {
  test(`${name} is fatal, by name`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", ...argsFor(t)]);
    assert.ok(code === 1 || code === 2, `exit code ${code}`);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /secret-/);
  });
}

test("beside --stdio, --env-file takes several files, in their order", async (t) => {
  const children = await Children.prepare(t);
  const [a, b, c] = ["A=a\nB=a\nC=a", "B=b\nC=b", "C=c"].map((content) => scratchFile(t, content));
  await serve(t, ["--env-file", a, b, "--stdio", children.command.map((word) => `'${word}'`).join(" "), "--env-file", c]);
  const expected = { A: "a", B: "b", C: "c" };
  assert.deepEqual(pick((await children.next()).identity.env, expected), expected);
  const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", "--env-file", a, "--stdio", "node", "server.js"]);
  assert.deepEqual([code, /whole command in its quotes/.test(stderr)], [2, true]);
});
