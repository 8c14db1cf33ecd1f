// The editors' files, as their users write them.
import assert from "node:assert/strict";
import { basename, join } from "node:path";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { Remote } from "../support/remote.ts";
import { scratchFile } from "../support/scratch.ts";
import { Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";

/** Says on stderr how it was started. */
const REPORTER = `const { A, B, C } = process.env;
console.error("seen", JSON.stringify({ args: process.argv.slice(2), cwd: process.cwd(), A, B, C }));
process.stdin.resume();`;

/** Serves the first of `files` from a folder that holds them all, and gives what the server saw. */
async function started(t, files, { env, flags = [], from = "." } = {}) {
  const { root } = new Home(t, { "report.js": REPORTER, "sub dir/.keep": "", ...files });
  const { bridge } = await serve(t, ["--servers", join(root, Object.keys(files)[0]), ...flags], { env, cwd: join(root, from) });
  return { root, bridge, seen: JSON.parse((await bridge.logged(/seen (\{.*\})\n/))[1]) };
}

const plain = (fields, key = "mcpServers") => JSON.stringify({ [key]: { a: { command: "node", args: ["report.js"], ...fields } } }, null, 2);

test("Claude Desktop: other settings, and an argument that names the entry's own variable", async (t) => {
  const entry = { command: "node", args: ["report.js", "Authorization:${A}", "$B", String.raw`C:\new`], env: { A: "Bearer ${x%y}" } };
  const { seen, root, bridge } = await started(t, { "claude_desktop_config.json": JSON.stringify({ globalShortcut: "", mcpServers: { a: entry } }) });
  assert.deepEqual(seen, { args: ["Authorization:Bearer ${x%y}", "$B", String.raw`C:\new`], cwd: root, A: "Bearer ${x%y}" });
  assert.doesNotMatch(bridge.stderr, /warning/);
});

test("VS Code: comments, inputs, envFile, null, and the workspace around .vscode", async (t) => {
  const config = `{
    // Asked for when the server starts.
    "inputs": [{ "type": "promptString", "id": "api-key", "password": true }, { "type": "promptString", "id": "region", "default": "eu" }],
    "servers": { "a": {
      "type": "stdio", "command": "node", "envFile": "\${workspaceFolder}/.env", /* beaten by env */
      "args": ["report.js", "\${input:api-key}", "\${input:region}", "\${workspaceFolderBasename}\${/}x",],
      "env": { "B": 2, "C": null }, "dev": { "watch": "*.js" },
    } },
  }`;
  const options = { env: { MCP_BRIDGE_INPUT_API_KEY: "key", C: "inherited" }, from: "sub dir" };
  const { seen, root } = await started(t, { ".vscode/mcp.json": config, ".env": "A=1\nB=1\nC=1" }, options);
  assert.deepEqual(seen, { args: ["key", "eu", `${basename(root)}/x`], cwd: root, A: "1", B: "2" });
});

test("Cursor: a whole line as the command, its variables, and a relative cwd", async (t) => {
  const config = plain({ command: "node ${workspaceFolder}/report.js ${env:A} ${userHome} ~/x", args: undefined, cwd: "sub dir" });
  const { seen, root } = await started(t, { ".cursor/mcp.json": config }, { env: { A: "two ${words}", HOME: "/home/me" } });
  assert.deepEqual([seen.args, seen.cwd], [["two ${words}", "/home/me", "/home/me/x"], join(root, "sub dir")]);
});

test("defaults, an escape, and the variables of the flags", async (t) => {
  const config = plain({ args: ["report.js", "${UNSET:-one}", "${EMPTY:-two}", "${EMPTY}", "$${UNSET}", "${A}"], env: { B: "entry" } });
  const { seen } = await started(t, { ".mcp.json": config, vars: "A=file\nB=file" }, { env: { EMPTY: "" }, flags: ["--env-file", "vars"] });
  assert.deepEqual([seen.args, seen.A, seen.B], [["one", "two", "", "${UNSET}", "file"], "file", "entry"]);
});

test("--env-file reaches every server, as the log says, and --servers-env-file only what names it", async (t) => {
  const files = { "mcp.json": plain({ env: { C: "${A}" } }), vars: "A=one\nB=two" };
  const [shared, kept] = await Promise.all(["--env-file", "--servers-env-file"].map((flag) => started(t, files, { flags: [flag, "vars"] })));
  assert.deepEqual([shared, kept].map(({ seen: { A, B, C } }) => [A, B, C]), [["one", "two", "one"], [undefined, undefined, "one"]]);
  assert.match(shared.bridge.stderr, /warning: every server .* --env-file; .* --servers-env-file/);
  assert.doesNotMatch(kept.bridge.stderr, /warning/);
});

for (const [name, content] of [
  ["a BOM and CRLF", `\ufeff${plain({ env: { A: "é" } }).replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${plain({ env: { A: "é" } })}`, "utf16le")],
  ["keys in another case", plain({ Env: { A: "é" }, Type: "STDIO", Disabled: "false" }, "MCPServers")],
  ["VS Code's settings", `{ "editor.tabSize": 2, "mcp": ${plain({ env: { A: "é" } }, "servers")} }`],
]) {
  test(`a file with ${name} is read`, async (t) => assert.equal((await started(t, { "mcp.json": content })).seen.A, "é"));
}

test("a key that has no effect is warned of, with its line", async (t) => {
  const { bridge } = await started(t, { "mcp.json": plain({ headersHelper: "./headers", autoApprove: [] }) });
  assert.deepEqual(bridge.stderr.match(/line \d+: .*/g), ["line 8: `headersHelper` has no effect here"]);
});

for (const [fields, method] of [[{ type: "sse" }, "GET"], [{ type: "streamable-http" }, "POST"], [{ url: undefined, serverUrl: "${URL}" }, "POST"]]) {
  test(`${JSON.stringify(fields)} begins with ${method}`, async (t) => {
    const remote = await Remote.start(t);
    const file = scratchFile(t, JSON.stringify({ servers: { a: { url: "${URL}", ...fields } } }));
    await new StdioClient(t, ["connect", "--servers", file], { env: { URL: remote.url } }).handshake();
    assert.equal(remote.all[0].request.method, method);
  });
}

for (const [name, content, cause] of [
  ["no list", '{ "name": "x" }', /line 1: .*`mcpServers` or `servers`/],
  ["a missing comma", '{ "mcpServers": {\n"a": {}\n"b": {} } }', /line \d: invalid JSON/],
  ["a name that is there twice", '{ "mcpServers": {\n"a": { "command": "x" },\n"a": { "command": "y" } } }', /line 3: this name is on line 2/],
  ["arguments as one text", plain({ args: "--token secret-1" }), /line 5: `args` must be a list/],
  ["headers as one text", plain({ command: undefined, url: "http://localhost", headers: "secret-1" }), /`headers` must be an object/],
  ["a URL that is not HTTP", plain({ command: undefined, url: "ftp://secret-1" }), /URL is invalid/],
  ["both a command and a URL", plain({ url: "http://localhost" }), /both.*`type`/],
  ["an unknown type", plain({ type: "websocket" }), /stdio, http or sse/],
  ["an input with no value", plain({ env: { A: "${input:my.key}" } }), /MCP_BRIDGE_INPUT_MY_KEY/],
  ["an editor's command", plain({ cwd: "${command:pickFolder}" }), /only inside the editor/],
  ["a missing envFile", plain({ envFile: "absent.env" }), /absent\.env/],
  ["a sandbox rule of another kind", plain({ sandboxEnabled: true, sandbox: { network: { allowUnixSockets: ["secret-1"] } } }), /`allowUnixSockets` cannot be enforced/],
  ["too many servers", JSON.stringify({ servers: { ...Array(257).fill({}) } }), /more than 256/],
]) {
  test(`a file with ${name} is refused with the cause, and no value`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", "--servers", scratchFile(t, content)]);
    assert.equal(code, 2, stderr);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /secret-1/);
  });
}
