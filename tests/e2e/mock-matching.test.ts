import assert from "node:assert/strict";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { Session } from "../support/http-client.ts";
import { answering, converse, mocking, parseLines, saying, stdioScripted } from "../support/intercepted.ts";
import { callTool, Code, echo, INITIALIZED, LEGACY, request, textOf } from "../support/messages.ts";
import { connected } from "../support/remote.ts";
import { StdioClient } from "../support/stdio-client.ts";

const printing = (pattern, stdout) => ({ request: pattern, response: { stdout } });
const HANDSHAKE = answering({ method: "initialize" }, { protocolVersion: LEGACY, capabilities: { tools: {} }, serverInfo: { name: "mock", version: "1" } });

// With no command, a line that is no request and matches nothing gets no output.
for (const [name, mocks, lines, expected] of [
  ["a fragment is a substring in any case", [printing({ bodyFragment: "NeedLe" }, "hit")], ["a nEEDle b", "need le"], "hit\n"],
  ["a regex is unanchored, in any case", [printing({ bodyRegex: "B\\d+c" }, "hit")], ["ab12Cd", "bc"], "hit\n"],
  ["a regex beats the fragment", [printing({ bodyFragment: "left", bodyRegex: "right" }, "hit")], ["left", "left", "right"], "hit\n"],
  ["the first match wins", [printing({ bodyFragment: "a" }, "first"), printing({ bodyFragment: "ab" }, "second")], ["ab"], "first\n"],
  ["a lone nth fires once", [printing({ bodyFragment: "x", nth: 2 }, "@stdin.body.x")], ['{"x":1}', "y", '{"x":2}', '{"x":3}'], "2\n"],
  ["nth makes a sequence", [1, 2, undefined].map((nth) => printing({ bodyFragment: "x", nth }, `${nth ?? "later"}`)), ["x", "x", "x", "x"], "1\n2\nlater\nlater\n"],
  ["a long line is matched whole", [printing({ bodyRegex: "^start.*end$" }, "hit")], [`start${"-".repeat(300_000)}end`], "hit\n"],
  ["a mock with no pattern is written once, at start", [printing({ bodyFragment: "x" }, "hit"), printing({}, "hello")], ["x", "y"], "hello\nhit\n"],
  ["a regex that would backtrack for ever does not", [printing({ bodyRegex: "^(a+)+$" }, "hit")], [`${"a".repeat(5000)}!`, "aa"], "hit\n"],
]) {
  test(name, async (t) => {
    const { code, stdout, stderr } = await converse(t, mocking(t, ...mocks), lines);
    assert.deepEqual([code, stdout, stderr], [0, expected, ""]);
  });
}

test("method and tool match those fields alone, and a matched line never reaches the command", async (t) => {
  const flags = mocking(t, saying({ tool: "one" }, "1"), saying({ toolName: "two" }, "2"), answering({ method: "prompts/list" }, { prompts: [] }));
  const { client, child } = await stdioScripted(t, flags);
  assert.equal(textOf(await client.ask(callTool(1, "one"))), "1");
  assert.equal(textOf(await client.ask(callTool(2, "two"))), "2");
  assert.deepEqual((await client.ask(request(3, "prompts/list"))).result, { prompts: [] });
  assert.equal(textOf(await client.ask(echo(4, "one two prompts/list"))), "one two prompts/list");
  assert.deepEqual(child.all.map(({ id }) => id), [4]);
});

for (const [name, rest] of Object.entries({ "--block-unmocked": ["--block-unmocked", "cat"], "no command": [] })) {
  test(`with ${name}, an unmocked request gets an error that names it, and a notification nothing`, async (t) => {
    const { stdout } = await converse(t, [...mocking(t, saying({ tool: "one" }, "1")), ...rest], [INITIALIZED, callTool("a", "other")]);
    const [answer, ...others] = parseLines(stdout);
    assert.deepEqual([answer.id, answer.error.code, others], ["a", Code.methodNotFound, []]);
    assert.match(answer.error.message, /tools\/call other/);
  });
}

test("--no-stdio-mocks lets everything through", async (t) => {
  const { stdout } = await converse(t, [...mocking(t, printing({ bodyFragment: "x" }, "hit")), "--no-stdio-mocks", "cat"], ["x"]);
  assert.equal(stdout, "x\n");
});

test("an edit is reloaded, and a bad edit or a deletion keeps the old mocks", async (t) => {
  const flags = mocking(t, saying({ tool: "echo" }, "one"));
  const [file, client] = [flags[1], new StdioClient(t, ["stdio", ...flags])];
  const version = (text) => JSON.stringify({ mocks: [saying({ tool: "echo" }, text)] });
  assert.equal(textOf(await client.ask(echo(1, ""))), "one");

  writeFileSync(file, version("two"));
  await client.bridge.logged(/reloaded/);
  assert.equal(textOf(await client.ask(echo(2, ""))), "two");

  writeFileSync(file, '{\n"mocks": oops');
  await client.bridge.logged(/mocks\.json, line 2: .*the previous mocks stay in use/);
  rmSync(file);
  await client.bridge.logged(/cannot read .*the previous mocks stay in use/);
  assert.equal(textOf(await client.ask(echo(3, ""))), "two");

  writeFileSync(`${file}.new`, version("six"));
  renameSync(`${file}.new`, file);
  await client.bridge.logged(/cannot read.*reloaded/s);
  assert.equal(textOf(await client.ask(echo(4, ""))), "six");
});

test("connect answers from mocks, and asks the server the rest", async (t) => {
  const { remote, client } = await connected(t, mocking(t, saying({ tool: "one" }, "mocked")));
  assert.equal(textOf(await client.ask(callTool("a", "one"))), "mocked");
  assert.equal(textOf(await client.ask(echo("b", "real"))), "real");
  assert.equal(remote.received("one").length, 0);
});

test("serve answers from mocks, and asks the server the rest", async (t) => {
  const { url, child } = await serveScripted(t, mocking(t, saying({ tool: "one" }, "mocked")));
  const session = await Session.open(url);
  assert.equal(textOf(await session.ask(callTool("a", "one"))), "mocked");
  assert.equal(textOf(await session.ask(echo("b", "real"))), "real");
  assert.deepEqual(child.received("tools/call").map(({ params }) => params.name), ["echo"]);
});

test("serve needs no command, and an edit reaches the connection of every session", async (t) => {
  const flags = mocking(t, HANDSHAKE, saying({ tool: "echo" }, "old"));
  const { url, bridge } = await serve(t, [...flags, "--isolate", "session"]);
  const early = await Session.open(url);
  assert.equal(textOf(await early.ask(echo(1, ""))), "old");
  writeFileSync(flags[1], JSON.stringify({ mocks: [HANDSHAKE, saying({ tool: "echo" }, "new")] }));
  await bridge.logged(/reloaded/);
  for (const session of [early, await Session.open(url)]) assert.equal(textOf(await session.ask(echo(2, ""))), "new");
  assert.equal((await early.ask(callTool(3, "other"))).error.code, Code.methodNotFound);
});
