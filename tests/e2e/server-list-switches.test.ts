// What a user has switched off in an editor stays off.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { listen, runToEnd, serve } from "../support/bridge.ts";
import { postModern } from "../support/http-client.ts";
import { callTool, modern, request, success } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { namesIn, tool } from "../support/tools.ts";

const result = { resultType: "complete", ttlMs: 0, cacheScope: "private", tools: ["read", "write", "delete"].map((name) => tool(name)) };
const script = (exchange) => exchange.subject === "tools/list" && exchange.json(success(exchange.message.id, result));
const { url, all } = await Remote.start({ after }, { era: "modern", script });
const entry = (fields) => ({ mcpServers: { a: { url, ...fields } } });

/** The tools that are listed. None of the others can be called. */
async function offered(ask) {
  const names = namesIn(await ask(modern(request(1, "tools/list"))));
  for (const name of ["read", "write", "delete"].filter((name) => !names.includes(name))) {
    assert.equal((await ask(modern(callTool(name, name)))).error?.code, -32602, name);
  }
  assert.ok(all.every(({ message }) => message?.method !== "tools/call"));
  return names;
}
const overHttp = (endpoint) => (message) => postModern(endpoint, message).answer(message.id);

for (const [name, files, expected, flags = []] of [
  ["includeTools and excludeTools", { ".gemini/settings.json": entry({ includeTools: ["read", "write"], excludeTools: ["write"] }) }, ["read"]],
  ["an empty includeTools", { "mcp.json": entry({ includeTools: [] }) }, []],
  ["disabledTools", { "mcp.json": entry({ disabledTools: ["delete"] }) }, ["read", "write"]],
  ["an empty disabledTools", { "mcp.json": entry({ disabledTools: [] }) }, ["read", "write", "delete"]],
  ["Copilot's tools", { "mcp.json": entry({ tools: ["write"] }) }, ["write"]],
  ["--allow-tool beside includeTools", { "mcp.json": entry({ includeTools: ["read", "write"] }) }, ["write"], ["--allow-tool", "*te"]],
  ["--deny-tool beside disabledTools", { "mcp.json": entry({ disabledTools: ["delete"] }) }, ["read"], ["--deny-tool", "write"]],
  ["Codex's two lists", { "config.toml": `[mcp_servers.a]\nurl = "${url}"\nenabled_tools = ["read", "delete"]\ndisabled_tools = ["delete"]` }, ["read"]],
  ["opencode's tools", { "opencode.json": { mcp: { a: { type: "remote", url } }, tools: { write: false, "a*": false, a_write: true } } }, ["write"]],
  ["opencode's permission", { "opencode.json": { mcp: { a: { type: "remote", url } }, permission: { bash: { "rm *": "deny" }, "a_d*": "deny", a_write: "ask" } } }, ["read", "write"]],
  ["Zed's profile", { "settings.json": { context_servers: { a: { url } }, agent: { profiles: { write: { context_servers: { a: { tools: { delete: false } } } } } } } }, ["read", "write"]],
  ["Zed's own profile", { "settings.json": { context_servers: { a: { url } }, agent: { default_profile: "mine", profiles: { mine: { context_servers: { a: { tools: { read: true } } } } } } } }, ["read"]],
  ["Claude Code's permissions", { ".mcp.json": entry(), ".claude/settings.local.json": { permissions: { deny: ["Bash(rm:*)", "mcp__a__delete", "mcp__ab"] } } }, ["read", "write"]],
]) {
  test(`${name}: ${expected.join(", ") || "none"}`, async (t) => {
    const { origin, bridge } = await serve(t, ["--servers", Object.keys(files)[0], ...flags], new Home(t, files).options());
    assert.deepEqual(await offered(overHttp(`${origin}/servers/a/mcp`)), expected);
    assert.doesNotMatch(bridge.stderr, /no effect/);
  });
}

for (const [verb, isHttp] of [["serve", true], ["connect", true], ["edge", true], ["connect", false], ["stdio", false]]) {
  test(`${verb} --server keeps a tool off, ${isHttp ? "on a port" : "on stdio"}`, async (t) => {
    const options = new Home(t, { "mcp.json": { mcpServers: { other: DEMO, a: { url, excludeTools: ["delete"] } } } }).options();
    const args = [verb, "--servers", "mcp.json", "--server", "a"];
    const client = isHttp ? undefined : new StdioClient(t, args, options);
    assert.deepEqual(await offered(client ? (message) => client.ask(message) : overHttp((await listen(t, args, options)).url)), ["read", "write"]);
  });
}

const two = { mcpServers: { Gone: DEMO, kept: DEMO } };
for (const [name, filesFor, cause] of [
  ["Gemini's mcp.excluded", () => ({ ".gemini/settings.json": { ...two, mcp: { excluded: ["gone"] } } }), /`excluded`/],
  ["the user's mcp.excluded, for a project's list,", () => ({ "project/.gemini/settings.json": two, ".gemini/settings.json": { mcp: { excluded: ["gone"] } } }), /`excluded`/],
  ["Gemini's mcp.allowed", () => ({ ".gemini/settings.json": { ...two, mcp: { allowed: ["kept"] } } }), /`mcp.allowed`/],
  ["`gemini mcp disable`", () => ({ "project/.gemini/settings.json": two, ".gemini/mcp-server-enablement.json": { gone: { enabled: false } } }), /enablement\.json/],
  ["a refusal in Claude Code's settings", () => ({ "project/.mcp.json": two, "project/.claude/settings.local.json": { disabledMcpjsonServers: ["Gone"] } }), /settings\.local\.json/],
  ["Claude Code's /mcp", (home) => ({ "project/.mcp.json": two, ".claude.json": { projects: { [home.path("project")]: { disabledMcpServers: ["Gone"] } } } }), /\.claude\.json/],
]) {
  test(`${name} keeps a server off`, async (t) => {
    const home = new Home(t);
    const { Gone, kept } = await home.write(filesFor(home)).examine(Object.keys(filesFor(home))[0]);
    assert.deepEqual([Gone.state, kept.state], ["off", "ok"]);
    assert.match(Gone.cause, cause);
  });
}

for (const [name, files, cause, flags = []] of [
  ["tools as one text", { "mcp.json": entry({ disabledTools: "delete" }) }, /`disabledTools` must be a list/],
  ["a name that is a regex", { "mcp.json": entry({ excludeTools: ["(a|b)"] }) }, /line \d+: .*only \* and \?/],
  ["settings that cannot be read", { ".mcp.json": entry(), ".claude/settings.json": "{" }, /settings\.json, line 1/],
  ["a transport that has no tools", { "mcp.json": entry({ disabledTools: ["delete"] }) }, /cannot be enforced under --transport ndjson/, ["--transport", "ndjson"]],
]) {
  test(`with ${name}, the server is not served`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["connect", "--servers", Object.keys(files)[0], ...flags], new Home(t, files).options());
    assert.equal(code, 2, stderr);
    assert.match(stderr, cause);
  });
}

test("what Claude Code denies in a repository stays off in its subfolders", async (t) => {
  const home = new Home(t, { "project/.git/HEAD": "", "project/sub/file": "", "project/.claude/settings.local.json": { permissions: { deny: ["mcp__a__delete"] } } });
  home.write({ ".claude.json": { projects: { [home.path("project")]: entry() } } });
  const client = new StdioClient(t, ["connect", "--servers", home.path(".claude.json")], { ...home.options(), cwd: home.path("project/sub") });
  assert.deepEqual(await offered((message) => client.ask(message)), ["read", "write"]);
});
