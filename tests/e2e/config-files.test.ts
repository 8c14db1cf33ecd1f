import assert from "node:assert/strict";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { serveScripted } from "../support/children.ts";
import { Session } from "../support/http-client.ts";
import { converse, fileNamed, folderWith, parseLines, saying } from "../support/intercepted.ts";
import { Code, echo, request, textOf } from "../support/messages.ts";
import { StdioClient } from "../support/stdio-client.ts";

const mocksSaying = (text) => ({ mocks: [saying({ tool: "echo" }, text)] });
const configWith = (name, section) => ({ plugins: [{ name, configSection: "section" }], section });
const mockConfig = (mocksFile, more) => configWith("MockStdioResponsePlugin", { mocksFile, ...more });

async function hear(t, args, cwd) {
  const { stdout, stderr } = await converse(t, args, [echo(1, "")], { cwd });
  assert.ok(stdout, stderr);
  return textOf(JSON.parse(stdout));
}

test("stdio finds a config by the documented order of names, and announces it", async (t) => {
  const names = ["", ".devproxy/"].flatMap((folder) => ["jsonc", "json", "yaml", "yml"].map((extension) => `${folder}devproxyrc.${extension}`));
  const files = names.flatMap((name) => [[name, mockConfig(`${name.split("/").pop()}.mocks`)], [`${name}.mocks`, mocksSaying(name)]]);
  const cwd = folderWith(t, Object.fromEntries(files));
  for (const name of names) {
    const { stdout, stderr } = await converse(t, ["--log-level", "error"], [echo(1, "")], { cwd });
    assert.equal(textOf(JSON.parse(stdout)), name);
    assert.ok(stderr.includes(`using the config ${name},`), stderr);
    rmSync(join(cwd, name));
  }
});

test("serve looks for no config, but takes one with -c", async (t) => {
  const cwd = folderWith(t, { "devproxyrc.json": { plugins: [{ name: "MockStdioResponsePlugin" }] }, "stdio-mocks.json": mocksSaying("mocked") });
  for (const [flags, text] of [[[], "real"], [["-c", "devproxyrc.json"], "mocked"]]) {
    const session = await Session.open((await serveScripted(t, flags, { cwd })).url);
    assert.equal(textOf(await session.ask(echo(1, "real"))), text);
  }
});

test("JSON may have a byte order mark, CRLF, comments, trailing commas and keys in any case", async (t) => {
  const cwd = folderWith(t, {
    "devproxyrc.json": '\ufeff// note\r\n{ "PLUGINS": [{ "Name": "MockStdioResponsePlugin", "configsection": "MINE", },], /* x */ "mine": { "MocksFile": "m.json" } }',
    "m.json": Buffer.from('\ufeff{ "Mocks": [{ "Request": { "BODYFRAGMENT": "//" }, "Response": { "StdOut": "/* é */" }, },] } // end', "utf16le"),
  });
  assert.equal((await converse(t, [], ["a//b"], { cwd })).stdout, "/* é */\n");
});

test("YAML has its scalars, anchors and merges", async (t) => {
  const cwd = folderWith(t, {
    "devproxyrc.yaml": "plugins:\n  - name: MockStdioResponsePlugin\n    configSection: mine\nmine:\n  mocksFile: m.yml\n",
    "m.yml": `
base: &base { z: 1.0, a: old }
mocks:
  - request: { bodyFragment: 007 }
    response:
      stdout: { a: ["2.0", no, ~, true, 0x10, .5, nan, .1e999], <<: *base }
      stderr: |
        two
        lines
`,
  });
  const { stdout, stderr } = await converse(t, ["-c", "devproxyrc.yaml"], ["7", "agent 007"], { cwd });
  assert.deepEqual([stdout, stderr], ['{"a":["2.0","no",null,true,16,0.5,"nan",".1e999"],"z":1.0}\n', "two\nlines\n"]);
});

test("a disabled plugin is skipped, and an unknown one with a warning", async (t) => {
  const config = fileNamed(t, "c.json", { plugins: [{ name: "MockStdioResponsePlugin", enabled: false }, { name: "RetryAfterPlugin" }] });
  const { stdout, stderr } = await converse(t, ["--config-file", config, "cat"], ["x"]);
  assert.equal(stdout, "x\n");
  assert.match(stderr, /^\S+Z mcp-bridge: warning: .*c\.json, line 7: .*RetryAfterPlugin.*skipped\n$/);
});

test("flags overrule the config", async (t) => {
  const cwd = folderWith(t, { "devproxyrc.json": mockConfig("a.json", { blockUnmockedRequests: true }), "a.json": mocksSaying("a"), "b.json": mocksSaying("b") });
  assert.equal(await hear(t, ["--stdio-mocks-file", "b.json"], cwd), "b");
  const ping = async (flags) => parseLines((await converse(t, [...flags, "cat"], [request(1, "ping")], { cwd })).stdout)[0];
  assert.equal((await ping([])).error.code, Code.methodNotFound);
  assert.equal((await ping(["--no-stdio-mocks"])).method, "ping");
});

const OUTSIDE = { "mocks.json": mocksSaying("outside"), "answer.json": saying({}, "outside").response.stdout };
const fromFile = (path) => ({ mocks: [{ request: { tool: "echo" }, response: { stdout: `@${path}` } }] });

for (const [name, files] of Object.entries({
  "a mocks file above its folder": { "repo/devproxyrc.json": mockConfig("../mocks.json") },
  "a link to a mocks file elsewhere": { "repo/devproxyrc.json": mockConfig("link.json") },
  "an @file above its folder": { "repo/devproxyrc.json": mockConfig("m.json"), "repo/m.json": fromFile("../answer.json") },
})) {
  test(`a config may name ${name} only with -c`, async (t) => {
    const cwd = join(folderWith(t, { ...OUTSIDE, ...files }), "repo");
    symlinkSync("../mocks.json", join(cwd, "link.json"));
    const { code, stderr } = await converse(t, [], [], { cwd });
    assert.equal(code, 2);
    assert.match(stderr, /line \d+: .* lies outside the config's folder.* -c/);
    assert.equal(await hear(t, ["-c", "devproxyrc.json"], cwd), "outside");
  });
}

test("an @file that becomes a link out of a found config's folder is not read", async (t) => {
  const cwd = join(folderWith(t, { ...OUTSIDE, "repo/devproxyrc.json": mockConfig("m.json"), "repo/m.json": fromFile("later.json") }), "repo");
  const client = new StdioClient(t, ["stdio"], { cwd });
  assert.match((await client.ask(echo(1, ""))).error.message, /cannot read later\.json/);
  symlinkSync("../answer.json", join(cwd, "later.json"));
  assert.match((await client.ask(echo(2, ""))).error.message, /outside the config's folder/);
});

test("a found config may not name a browser to run", async (t) => {
  const cwd = folderWith(t, { "devproxyrc.json": configWith("DevToolsPlugin", { preferredBrowserPath: "./browser" }) });
  const { code, stderr } = await converse(t, ["cat"], [], { cwd });
  assert.equal(code, 2);
  assert.match(stderr, /devproxyrc\.json, line 9: `preferredBrowserPath`.* -c/);
});
