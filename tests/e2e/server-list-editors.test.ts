// The files of Claude Code, Gemini, Windsurf, Zed, opencode and Codex, read as each of them does.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Authority, PROMPT_BROWSER } from "../support/authority.ts";
import { runToEnd, serve } from "../support/bridge.ts";
import { Children } from "../support/children.ts";
import { freePort } from "../support/edge.ts";
import { Session } from "../support/http-client.ts";
import { echo, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";

/** Starts the only server of the first file, and gives its process and the log. */
async function started(t, filesFor, env) {
  const children = await Children.prepare(t);
  const [command, ...args] = children.command;
  const files = filesFor({ command, args });
  const home = new Home(t, files);
  const { bridge } = await serve(t, ["--servers", Object.keys(files)[0]], home.options(env));
  await bridge.logged(/listening on/);
  return { ...(await children.next()).identity, log: bridge.stderr };
}

/** The headers that the only server of the first file gets. */
async function sent(t, filesFor, env) {
  const remote = await Remote.start(t);
  const files = filesFor(remote.url);
  await new StdioClient(t, ["connect", "--servers", Object.keys(files)[0]], new Home(t, files).options(env)).handshake();
  return remote.all[0].headers;
}

const statesOf = (rows) => Object.fromEntries(Object.values(rows).map(({ name, state }) => [name, state]));

test("Claude Code: the servers of the working folder, or of its repository, beat the user's", async (t) => {
  const home = new Home(t, { "one/.git/HEAD": "", "one/src/.keep": "", "two/.keep": "", "two/below/.keep": "" });
  const projects = { [home.path("one")]: { mcpServers: { both: DEMO, first: DEMO } }, [home.path("two")]: { mcpServers: { second: DEMO }, disabledMcpServers: ["both"] } };
  home.write({ ".claude.json": { numStartups: 3, mcpServers: { both: { command: "no-such-program" } }, projects } });
  const from = async (folder) => statesOf(await home.examine(".claude.json", home.options({}, folder)));
  assert.deepEqual(await from("one"), { both: "ok", first: "ok" });
  assert.deepEqual(await from("one/src"), { both: "ok", first: "ok" });
  assert.deepEqual(await from("two"), { both: "off", second: "ok" });
  assert.deepEqual(await from("two/below"), { both: "failed" });
});

test("Claude Code: a folder with no servers is named", async (t) => {
  const home = new Home(t, { ".claude.json": { projects: { "/elsewhere": { mcpServers: { a: DEMO } } } } });
  await assert.rejects(home.examine(".claude.json"), ({ message }) => message.includes(`or for ${home.root};`));
});

for (const [name, shape] of [
  ["today's", (program) => ({ source: "custom", ...program, env: { A: "${KEPT}" } })],
  ["its earlier", ({ command, args }) => ({ command: { path: command, args, env: { A: "${KEPT}" } }, settings: {} })],
]) {
  test(`Zed: ${name} shape, beside an extension's server`, async (t) => {
    const { env, log } = await started(t, (program) => ({ ".config/zed/settings.json": { theme: "One Dark", context_servers: { a: shape(program), ext: { settings: {} } } } }));
    assert.equal(env.A, "${KEPT}");
    assert.deepEqual(log.match(/warning: .*/g), ["warning: the server ext is skipped: it has no `command` or `url`, so only its Zed extension can start it"]);
  });
}

test("opencode: a command as a list, `environment`, and its two references", async (t) => {
  const { args, env, log } = await started(t, ({ command, args }) => ({
    "config/opencode.jsonc": { $schema: "https://opencode.ai/config.json", mcp: { a: { type: "local", command: [command, ...args, "{env:A}", "${A}"], environment: { B: "{file:./key}" }, enabled: true } } },
    "config/key": "from a file\n",
  }), { A: "one two" });
  assert.deepEqual([args, env.B], [["one two", "${A}"], "from a file"]);
  assert.doesNotMatch(log, /warning/);
  const headers = await sent(t, (url) => ({ "opencode.json": { mcp: { a: { type: "remote", url, oauth: false, headers: { Authorization: "Bearer {env:A}" } } } } }), { A: "key" });
  assert.equal(headers.authorization, "Bearer key");
});

const codex = ({ command, args }) => `model = "o3" # the rest is not ours
[projects."/work"]
trust_level = "trusted"

[mcp_servers."my server"]
command = '${command}'
args = [${args.map((word) => `'${word}', `).join("")}'C:\\new', "\${KEPT}", 1_000,
]
startup_timeout_sec = 20.5

[mcp_servers."my server".env]
A = "é"

[mcp_servers.off]
command = "no-such-program"
enabled = false
`;
for (const [name, save] of [["plain", (text) => text], ["with a BOM and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`], ["as UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")]]) {
  test(`Codex: config.toml, ${name}`, async (t) => {
    const { args, env, log } = await started(t, (program) => ({ ".codex/config.toml": save(codex(program)) }));
    assert.deepEqual([args, env.A], [["C:\\new", "${KEPT}", "1000"], "é"]);
    assert.doesNotMatch(log, /warning|error/);
  });
}

test("Codex: a token and headers from variables", async (t) => {
  const config = (url) => `[mcp_servers.a]\nurl = "${url}"\nbearer_token_env_var = "TOKEN"\nhttp_headers = { X-Plain = "1" }\nenv_http_headers = { X-Set = "A", X-Unset = "B" }`;
  const headers = await sent(t, (url) => ({ "config.toml": config(url) }), { TOKEN: "key", A: "2" });
  assert.deepEqual([headers.authorization, headers["x-plain"], headers["x-set"], headers["x-unset"]], ["Bearer key", "1", "2", undefined]);
});

test("Gemini: a bare $NAME counts below .gemini, and nowhere else", async (t) => {
  const list = ({ command, args }) => ({ mcp: { serverCommand: "x" }, mcpServers: { a: { command, args: [...args, "$A/$B", "$1 $UNSET"], env: { C: "$A", D: "pa$$word" }, trust: true } } });
  const gemini = await started(t, (program) => ({ ".gemini/settings.json": list(program), ".gemini/.env": "A=beaten\nB=two" }), { A: "one" });
  assert.deepEqual([gemini.args, gemini.env.C, gemini.env.D], [["one/two", "$1 $UNSET"], "one", "pa$$word"]);
  assert.doesNotMatch(gemini.log, /warning/);
  const other = await started(t, (program) => ({ "settings.json": list(program) }), { A: "one" });
  assert.deepEqual([other.args[0], other.env.C], ["$A/$B", "$A"]);
});

test("Windsurf: ${file:PATH} is the file's text", async (t) => {
  const list = (serverUrl) => ({ mcpServers: { a: { serverUrl, headers: { Authorization: "Bearer ${file:~/key.txt}" } } } });
  assert.equal((await sent(t, (url) => ({ ".codeium/windsurf/mcp_config.json": list(url), "key.txt": "\ufeffkey\r\n" }))).authorization, "Bearer key");
});

for (const [file, content, cause] of [
  ["config.toml", '[mcp_servers.a]\ncommand = "x"\nenv = { A = secret-1 }', /line 3: invalid TOML/],
  ["config.toml", '[mcp_servers.a]\nurl = "URL"\nbearer_token_env_var = "secret-1"', /line 3: .*bearer_token_env_var.* not set/],
  ["config.toml", `a = ${"[".repeat(100_000)}`, /invalid TOML/],
  [".gemini/settings.json", { mcpServers: { a: { httpUrl: "URL", headers: { Authorization: "Bearer $KEY" } } } }, /the variable KEY is not set/],
  ["mcp_config.json", { mcpServers: { a: { ...DEMO, env: { A: "${file:absent.txt}" } } } }, /cannot read .*absent\.txt/],
  ["opencode.json", { mcp: { a: { type: "local", command: ["x", "{env:KEY}"] } } }, /the variable KEY is not set/],
  ["mcp.json", { mcpServers: { a: { url: "URL", oauth: { clientSecret: "secret-1", callbackPort: 70000 } } } }, /`callbackPort` must be a port/],
  ["devproxyrc.json", { plugins: [] }, /--config-file/],
]) {
  test(`${file} is refused with ${cause}`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", "--servers", file], new Home(t, { [file]: content }).options());
    assert.equal(code, 2, stderr);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /secret-1/);
  });
}

for (const verb of [["serve", "--port", "0"], ["stdio"], ["connect"]]) {
  test(`${verb[0]} --config-file with a list names --servers`, async (t) => {
    const { code, stderr } = await runToEnd(t, [...verb, "--config-file", "mcp.json"], new Home(t, { "mcp.json": { mcpServers: { a: DEMO } } }).options());
    assert.equal(code, 2);
    assert.match(stderr, /--servers/);
  });
}

for (const [editor, listFor, redirect] of [
  ["Claude Code", (url, callbackPort) => ({ mcpServers: { a: { type: "http", url, oauth: { clientId: "${ID}", callbackPort, scopes: "read write" } } } }), "http://localhost:PORT/callback"],
  ["Cursor", (url) => ({ mcpServers: { a: { url, auth: { CLIENT_ID: "${env:ID}", CLIENT_SECRET: "secret-1", scopes: ["read", "write"] } } } }), "http://localhost:8787/callback"],
  ["Gemini", (httpUrl, port) => ({ mcpServers: { a: { httpUrl, oauth: { enabled: true, clientId: "mine", scopes: ["read", "write"], redirectUri: `http://localhost:${port}/back` } } } }), "http://localhost:PORT/back"],
  ["opencode", (url, callbackPort) => ({ mcp: { a: { type: "remote", url, oauth: { clientId: "{env:ID}", scope: "read write", callbackPort } } } }), "http://127.0.0.1:PORT/mcp/oauth/callback"],
]) {
  test(`${editor}: an entry's own OAuth client logs in once for every verb, and logs out`, async (t) => {
    const [authority, port] = [await Authority.start(t), await freePort()];
    const home = new Home(t, { "list.json": listFor(authority.url, port) });
    const [list, env] = [["--servers", "list.json", "--server", "a"], { ID: "mine", MCP_BRIDGE_TOKEN_DIR: authority.store }];
    const { code, stderr } = await runToEnd(t, ["login", ...list], home.options({ ...env, ...PROMPT_BROWSER }));
    assert.equal(code, 0, stderr);
    assert.doesNotMatch(stderr, /warning/);
    const asked = ["client_id", "redirect_uri", "scope"].map((name) => authority.visits[0].get(name));
    assert.deepEqual(asked, ["mine", redirect.replace("PORT", port), "read write"]);

    const { origin } = await serve(t, list.slice(0, 2), home.options(env));
    const peers = [await Session.open(`${origin}/servers/a/mcp`), await new StdioClient(t, ["connect", ...list], home.options(env)).handshake()];
    for (const peer of peers) assert.equal(textOf(await peer.ask(echo(1, "in"))), "in");
    assert.equal((await home.examine("list.json", home.options(env))).a.state, "ok");
    assert.equal(authority.visits.length, 1);
    assert.match((await runToEnd(t, ["logout", ...list], home.options(env))).stderr, /logged out/);
    assert.deepEqual(authority.storedFiles(), []);
  });
}

test("with `oauth: false` a 401 starts no login", async (t) => {
  const authority = await Authority.start(t);
  const home = new Home(t, { "opencode.json": { mcp: { a: { type: "remote", url: authority.url, oauth: false } } } });
  await assert.rejects(new StdioClient(t, ["connect", "--servers", "opencode.json"], home.options(PROMPT_BROWSER)).handshake(), /401/);
  assert.deepEqual(authority.visits, []);
});

test("mcp-remote's --host names the callback, but only without --port", async (t) => {
  for (const [flags, host] of [[[], "127.0.0.1"], [["--port", "0"], "localhost"]]) {
    const authority = await Authority.start(t);
    const client = authority.connect(["--host", "127.0.0.1", ...flags]);
    await (flags.length ? Session.open((await client.bridge.logged(/listening on (\S+)/))[1]) : client.handshake());
    assert.equal(new URL(authority.visits[0].get("redirect_uri")).hostname, host);
  }
});
