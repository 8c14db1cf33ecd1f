// `install` changes a file that the user and the editor own. Nothing of theirs may be lost.
import assert from "node:assert/strict";
import { chmodSync, existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, realpathSync, statSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { connectClient } from "../interop/clients.ts";
import { BRIDGE, runToEnd, serve } from "../support/bridge.ts";
import { Home } from "../support/server-lists.ts";

const URL = "https://mcp.example.com/mcp";
const CONNECT = ["--", "connect", URL];
const FILES = {
  "claude-desktop": ".config/Claude/claude_desktop_config.json",
  "claude-code": ".claude.json",
  cursor: ".cursor/mcp.json",
  vscode: ".config/Code/User/mcp.json",
  codex: ".codex/config.toml",
};

function user(t, files = {}) {
  const home = new Home(t, files);
  const attempt = (args, env) => runToEnd(t, ["install", ...args], home.options(env));
  const read = (editor) => readFileSync(home.path(FILES[editor]), "utf8");
  async function install(args, env) {
    const ended = await attempt(args, env);
    assert.equal(ended.code, 0, ended.stderr);
    return ended;
  }
  return { home, attempt, install, read, entries: (editor = "cursor") => JSON.parse(read(editor)).mcpServers };
}

for (const [editor, file] of Object.entries(FILES)) {
  test(`${editor} gets a file whose entry works, and --undo takes it away`, async (t) => {
    const [{ home, install }, { url }] = [user(t), await serve(t, ["--demo"])];
    assert.ok((await install([editor, "--name", "demo", "--", "connect", url])).stdout.includes(home.path(file)));
    assert.equal((await home.examine(file)).demo.tools, 2);
    assert.equal(statSync(home.path(file)).mode & 0o777, 0o600);
    await install([editor, "--undo"]);
    assert.deepEqual(readdirSync(home.path(`${file}/..`)), []);
  });
}

const JSONC = `// Mine.
{
\t"inputs": [], /* none yet */
\t"servers": {
\t\t// The old one.
\t\t"old": { "command": "x", "args": ["1.50"], "timeout": 1.50, }, // Keep it.
\t},
}
`;
const TOML = `# Mine.
model = 'o'   # Keep it.

[mcp_servers.old]
command = "x"

[other]
number = 1.50
# The end.
`;
const savedAs = { "as it is": (text) => text, "with CRLF": (text) => text.replaceAll("\n", "\r\n"), "with a BOM": (text) => `\ufeff${text}`, "with no last line end": (text) => text.trimEnd() };

for (const [editor, original] of [["vscode", JSONC], ["codex", TOML]]) {
  for (const [manner, save] of Object.entries(savedAs)) {
    test(`a file of ${editor}, saved ${manner}, keeps every line, and comes back byte for byte`, async (t) => {
      const { home, install, read } = user(t, { [FILES[editor]]: save(original) });
      await install([editor, "--name", "new", "--", "stdio", BRIDGE, "demo-server"]);
      const [before, after] = [save(original), read(editor)].map((text) => text.trimEnd().split("\n").map((line) => line.trimEnd()));
      let place = 0;
      for (const line of before) assert.ok((place = after.indexOf(line, place) + 1), `${line} is not in its place:\n${read(editor)}`);
      assert.equal(/[^\r]\n/.test(read(editor)), manner !== "with CRLF");
      assert.equal((await home.examine(FILES[editor])).new.tools, 2);
      assert.equal(readFileSync(home.path(`${FILES[editor]}.new.mcp-bridge-backup`), "utf8"), save(original));
      await install([editor, "--undo"]);
      assert.equal(read(editor), save(original));
    });
  }

  test(`--undo keeps what was written to the file of ${editor} since`, async (t) => {
    const { home, install, read } = user(t, { [FILES[editor]]: original });
    await install([editor, ...CONNECT]);
    home.write({ [FILES[editor]]: read(editor).replace("Mine.", "Later.") });
    await install([editor, "--undo"]);
    assert.equal(read(editor), original.replace("Mine.", "Later."));
  });
}

for (const [editor, original] of [
  ["vscode", " \n"],
  ["vscode", "// Nothing yet.\n"],
  ["vscode", "{}"],
  ["vscode", '{"servers": null}'],
  ["codex", "# Nothing yet."],
  ["codex", "[mcp_servers]\n"],
  ["codex", 'a = """x\ny"""\r\n'],
  ["vscode", '{"cut": "\\ud83d", "servers": {}, "whole": "\\ud83d\\ude00 \\\\ud83d \\ude00"}'],
  ["codex", 'mcp_servers.old.command = "x"\n[other]\n'],
]) {
  test(`${editor}: ${JSON.stringify(original)} takes an entry`, async (t) => {
    const { home, install, read } = user(t, { [FILES[editor]]: original });
    await install([editor, "--", "stdio", BRIDGE, "demo-server"]);
    assert.equal((await home.examine(FILES[editor]))["mcp-bridge"].tools, 2);
    assert.equal(read(editor).split("ud83d").length, original.split("ud83d").length);
    await install([editor, "--undo"]);
    assert.equal(read(editor), original);
  });
}

for (const [editor, original, cause] of [
  ["cursor", '{\n"mcpServers": {"a": "SECRET}}', /mcp\.json, line 2: invalid JSON/],
  ["cursor", "[]", /line 1: this must be an object/],
  ["cursor", '{"mcpServers": "SECRET"}', /`mcpServers` must be an object/],
  ["cursor", '{"mcpservers": {}}', /knows `mcpServers`, but not `mcpservers`/],
  ["cursor", '{"mcpServers": {},\n"mcpServers": {}}', /line 2: `mcpServers` is on line 1 already/],
  ["cursor", Buffer.from("\ufeff{}", "utf16le"), /save it as UTF-8/],
  ["cursor", '{"mcpServers": {"mcp-example-com": {"url": "SECRET"}}}', /another server named mcp-example-com/],
  ["cursor", '{"a":"\\ud83d"}', /half of a surrogate pair/],
  ["cursor", '{"McpServers": null}', /but not `McpServers`/],
  ["codex", 'mcp_servers = { old = { command = "SECRET" } }', /is in braces/],
  ["codex", 'a = 1\nb = "SECRET', /config\.toml, line 2: invalid TOML/],
]) {
  test(`a file is refused, and left alone: ${cause.source}`, async (t) => {
    const { home, attempt } = user(t, { [FILES[editor]]: original });
    const { code, stderr } = await attempt([editor, ...CONNECT]);
    assert.ok(code === 1 && cause.test(stderr) && !stderr.includes("SECRET"), stderr);
    assert.deepEqual(readFileSync(home.path(FILES[editor])), Buffer.from(original));
    assert.equal(readdirSync(home.path(`${FILES[editor]}/..`)).length, 1);
  });
}

for (const [line, cause] of [
  ["cursor", /required/],
  ["emacs -- connect URL", /claude-desktop, claude-code, cursor, vscode, codex/],
  ["cursor -- URL", /give `connect URL` or `stdio COMMAND`/],
  ["cursor -- connect", /needs a URL/],
  ["cursor -- connect 'URL'", /must begin with http/],
  ["cursor -- connect URL --haeder a:b", /--haeder/],
  ["cursor -- connect URL -H Authorization: Bearer KEY", /split at a space/],
  ["cursor -- connect URL --port 0", /leave out --port/],
  ["cursor -- serve --demo", /over stdio/],
  ["cursor connect URL -H nocolon", /Name: /],
  ["cursor -- connect URL --merge", /--servers/],
  ["cursor -- connect --merge --servers absent.json", /cannot read/],
  ["cursor --name ../x -- connect URL", /letters, digits/],
  ["cursor --env KEY -- connect URL", /NAME=VALUE/],
]) {
  test(`install ${line} is a usage error`, async (t) => {
    const { home, attempt } = user(t);
    const { code, stderr } = await attempt(line.replace("URL", URL).split(" "));
    assert.ok(code === 2 && cause.test(stderr), stderr);
    assert.deepEqual(readdirSync(home.root), []);
  });
}

test("any text is an argument that stays as it is, in JSON and in TOML", async (t) => {
  const { home, install, entries } = user(t);
  const odd = ['say "hi"', "it's", "C:\\new\\", "a\nb\tc\u0001\u007f", "é 😀", "", "'".repeat(3), "# // /*"];
  const server = `require("fs").writeFileSync(process.argv[1], JSON.stringify(process.argv.slice(2)))`;
  for (const editor of ["cursor", "codex"]) {
    await install([editor, "--", "stdio", "--", process.execPath, "-e", server, home.path(editor), ...odd]);
    await home.examine(FILES[editor]);
    assert.deepEqual(JSON.parse(readFileSync(home.path(editor), "utf8")), odd);
  }
  assert.equal(entries()["mcp-bridge"].command, realpathSync(BRIDGE));
});

test("the entry runs from another folder, though its paths were relative", async (t) => {
  const { home, install, entries } = user(t, { "mocks.json": { mocks: [] }, "vars.env": "A=1", "server.sh": `exec '${BRIDGE}' demo-server` });
  await install(["cursor", "--", "stdio", "--stdio-mocks-file", "mocks.json", "--env-file=vars.env", "--record", "~/log", "--", "sh", "server.sh"]);
  const { command, args } = entries()["mcp-bridge"];
  assert.deepEqual(args, ["stdio", "--stdio-mocks-file", home.path("mocks.json"), `--env-file=${home.path("vars.env")}`, "--record", "~/log", "--cwd", home.root, "--", "sh", "server.sh"]);
  const { call } = await connectClient(t, "2025-11-25", { command: ["env", `HOME=${home.root}`, command, ...args] });
  assert.equal(await call("echo", { text: "hello" }), "hello");
});

test("a core, a plugin, its config and a credential's file get their full paths too", async (t) => {
  const { home, install, entries } = user(t, { key: "Bearer 1", "a.json": {} });
  await install(["cursor", "--", "run", "core.wasm", URL, "--auth", "@key", "--plugin", "a.wasm=a.json", "--plugin", "b.wasm={}", "--ca-file", "${userHome}/ca"]);
  const full = ["run", "/core.wasm", URL, "--auth", "@/key", "--plugin", "/a.wasm=/a.json", "--plugin", "/b.wasm={}", "--ca-file", "${userHome}/ca"];
  assert.deepEqual(entries()["mcp-example-com"].args.map((word) => word.replaceAll(home.root, "")), full);
});

test("a reference to a variable is written as it is, and Codex is told to pass that variable on", async (t) => {
  const { install, read } = user(t);
  await install(["codex", "--env", "A=b", ...CONNECT, "--auth", "Bearer ${TOKEN}", "-H", "X-Team: ${UNSET}"], { TOKEN: "SECRET" });
  assert.match(read("codex"), /"Bearer \$\{TOKEN\}".*\nenv = \{ A = "b" \}\nenv_vars = \["TOKEN", "UNSET"\]\n$/);
});

test("Claude Desktop gets the shell's PATH where the bridge starts commands, and a warning of comments", async (t) => {
  const { install, entries } = user(t);
  await install(["claude-desktop", "--", "stdio", "npx", "server"]);
  await install(["claude-desktop", ...CONNECT]);
  assert.deepEqual(Object.values(entries("claude-desktop")).map(({ env }) => env), [{ PATH: process.env.PATH }, undefined]);
  const commented = user(t, { [FILES["claude-desktop"]]: "{} // Mine." });
  assert.match((await commented.install(["claude-desktop", ...CONNECT])).stderr, /is not plain JSON/);
});

test("--dry-run shows only the new entry, and writes nothing", async (t) => {
  const original = '{"mcpServers": {"old": {"url": "SECRET"}}}';
  const { home, install, read } = user(t, { [FILES.cursor]: original });
  const { stdout } = await install(["cursor", "--dry-run", ...CONNECT]);
  assert.deepEqual(JSON.parse(stdout.slice(stdout.indexOf("{"))).mcpServers, { "mcp-example-com": { type: "stdio", command: realpathSync(BRIDGE), args: CONNECT.slice(1) } });
  await install(["codex", "--dry-run", ...CONNECT, "--record", "a", "--audit", "c", "--log-file", "d"]);
  await install(["codex", "--dry-run", ...CONNECT, "--pin-tools", "b"]);
  assert.deepEqual([read("cursor"), readdirSync(home.root, { recursive: true })], [original, [".cursor", FILES.cursor]]);
});

test("entries that are added at once all arrive, a repeat changes nothing, and each can be undone", async (t) => {
  const { install, attempt, entries } = user(t);
  await Promise.all(["a", "b", "c", "d"].map((name) => install(["cursor", "--name", name, ...CONNECT])));
  await install(["cursor", "--name", "last", ...CONNECT]);
  assert.match((await install(["cursor", "--name", "a", ...CONNECT])).stdout, /has a already/);
  await install(["cursor", "--undo", "--name", "b"]);
  assert.match((await install(["cursor", "--undo", "--dry-run"])).stdout, /Would remove last/);
  await install(["cursor", "--undo"]);
  assert.deepEqual(Object.keys(entries()).sort(), ["a", "c", "d"]);
  assert.match((await attempt(["cursor", "--undo", "--name", "b"])).stderr, /nothing to undo/);
});

test("--undo cuts only the lines of the entry from TOML, wherever they have come to stand", async (t) => {
  const { home, install, read } = user(t, { [FILES.codex]: "# Last.\n" });
  await install(["codex", "--name", "a", ...CONNECT]);
  home.write({ [FILES.codex]: `${read("codex").replace("args = [", "args = [\n")}\n[later]\nb = 1\n\n[mcp_servers.a.env]\nC = "d"\n` });
  await install(["codex", "--undo"]);
  assert.equal(read("codex"), "# Last.\n\n[later]\nb = 1\n");
});

test("another --env is no repeat, and --undo for another editor keeps the backup", async (t) => {
  const { install, attempt } = user(t);
  await install(["vscode", "--file", "f", "--env", "A=old", ...CONNECT]);
  assert.match((await attempt(["vscode", "--file", "f", "--env", "A=new", ...CONNECT])).stderr, /another server named/);
  assert.match((await attempt(["cursor", "--file", "f", "--undo"])).stderr, /has no mcp-example-com for Cursor/);
  await install(["vscode", "--file", "f", "--undo"]);
});

test("the variables that a list of servers names are passed on too, or warned of", async (t) => {
  const { install, read } = user(t, { "team.json": { mcpServers: { a: { url: URL, headers: { a: "${ONE}", b: "${env:TWO}${THREE:-3}" } } } } });
  const merge = ["--", "connect", "--merge", "--servers", "team.json"];
  await install(["codex", ...merge]);
  assert.match(read("codex"), /env_vars = \["ONE", "THREE", "TWO"\]/);
  assert.match((await install(["claude-desktop", ...merge])).stderr, /give it with --env ONE=VALUE/);
});

test("--undo leaves an entry that the user has made into something else", async (t) => {
  const { home, install, attempt, entries } = user(t);
  await install(["cursor", "--name", "a", ...CONNECT]);
  home.write({ [FILES.cursor]: { mcpServers: { a: { url: URL } } } });
  assert.match((await attempt(["cursor", "--undo"])).stderr, /no longer runs the bridge/);
  assert.deepEqual(entries(), { a: { url: URL } });
});

test("a link stays a link, the file keeps its mode, and a read-only one is refused", async (t) => {
  const { home, install, attempt, entries } = user(t, { "dotfiles/claude.json": "{}" });
  symlinkSync("dotfiles/claude.json", home.path(".claude.json"));
  chmodSync(home.path(".claude.json"), 0o444);
  assert.match((await attempt(["claude-code", ...CONNECT])).stderr, /is read-only/);
  chmodSync(home.path(".claude.json"), 0o640);
  await install(["claude-code", ...CONNECT]);
  assert.ok(lstatSync(home.path(".claude.json")).isSymbolicLink() && entries("claude-code")["mcp-example-com"]);
  assert.equal(statSync(home.path(".claude.json")).mode & 0o777, 0o640);
});

test("the command is the link on PATH, which outlives an upgrade", async (t) => {
  const { home, install, entries } = user(t);
  mkdirSync(home.path("bin"));
  symlinkSync(BRIDGE, home.path("bin/mcp-bridge-host"));
  await install(["cursor", ...CONNECT], { PATH: home.path("bin") });
  assert.equal(entries()["mcp-example-com"].command, home.path("bin/mcp-bridge-host"));
});

test("so is the link that install was started by, unless its path leads through another folder", async (t) => {
  const { home, entries } = user(t, { "here/empty": "" });
  mkdirSync(home.path("bin"));
  symlinkSync(BRIDGE, home.path("bin/mcp-bridge-host"));
  for (const [name, path] of [["a", "bin/mcp-bridge-host"], ["b", "here/../bin/mcp-bridge-host"]]) {
    const launcher = ["sh", "-c", `shift; exec ${path} "$@"`, "sh"];
    assert.equal((await runToEnd(t, ["install", "cursor", "--name", name, ...CONNECT], { ...home.options(), cwd: home.root, launcher })).code, 0);
  }
  assert.deepEqual([entries().a.command, entries().b.command], [home.path("bin/mcp-bridge-host"), realpathSync(BRIDGE)]);
});

test("a flag of install after the -- is refused, with where it goes", async (t) => {
  const { home, attempt } = user(t);
  assert.match((await attempt(["cursor", ...CONNECT, "--dry-run"])).stderr, /--dry-run .* goes before the --/);
  assert.ok(!existsSync(home.path(".cursor")));
});

test("the file is where the editor's variables, its package or --file say", async (t) => {
  const packaged = ".local/share/Packages/Claude_1/LocalCache/Roaming/Claude/claude_desktop_config.json";
  const { home, install } = user(t, { [packaged]: "{}" });
  const env = { CODEX_HOME: home.path("a"), CLAUDE_CONFIG_DIR: home.path("b"), XDG_CONFIG_HOME: home.path("c") };
  for (const editor of [["codex"], ["claude-code"], ["VSCode"], ["claude-desktop"], ["cursor", "--file", "d/mcp.json"]]) await install([...editor, ...CONNECT], env);
  for (const file of ["a/config.toml", "b/.claude.json", "c/Code/User/mcp.json", packaged, "d/mcp.json"]) assert.ok(readFileSync(home.path(file), "utf8").includes(URL), file);
  assert.ok(!existsSync(home.path(".cursor")));
});
