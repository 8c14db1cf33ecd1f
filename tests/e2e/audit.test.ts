// `--audit`.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, renameSync, rmdirSync, statSync, truncateSync } from "node:fs";
import { test } from "node:test";
import { audited, auditLines } from "../support/audit.ts";
import { listen, runToEnd, serve } from "../support/bridge.ts";
import { post, postModern, Session } from "../support/http-client.ts";
import { listOf } from "../support/merged.ts";
import { callTool, cancel, Code, echo, failure, initialize, modern, request, success, textOf } from "../support/messages.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { addKey, run, TEAM, throughCallTool } from "../support/team.ts";
import { until } from "../support/wait.ts";

const TRACE = "0af7651916cd43dd8448eb211c80319c";
const AUDIT = ["--audit", "audit.jsonl"];
const ENV = { MCP_BRIDGE_SECRET: "a sealing key of 32 characters or more" };

const overStdio = (args) => async (t, home) => {
  const client = await new StdioClient(t, await args(t), home.options()).handshake();
  return (message) => client.ask(message);
};
const overHttp = (args) => async (t, home) => {
  const session = await Session.open((await listen(t, await args(t), home.options(ENV))).url);
  return async (message) => (await session.send(message).done()).all.at(-1);
};
const remote = async (t) => (await serve(t, ["--demo"])).url;

for (const [verb, [start, server, prefix = ""]] of Object.entries({
  serve: [overHttp(() => ["serve", ...AUDIT, "--demo"]), "default"],
  "serve --merge": [overHttp(() => ["serve", ...AUDIT, "--merge", "--servers", "list.json"]), "demo", "demo__"],
  edge: [overHttp(async (t) => ["edge", await remote(t), ...AUDIT]), "default"],
  connect: [overStdio(async (t) => ["connect", await remote(t), ...AUDIT]), "default"],
  "connect --merge": [overStdio(() => ["connect", ...AUDIT, "--merge", "--servers", "list.json"]), "demo", "demo__"],
  stdio: [overStdio(() => ["stdio", ...AUDIT, DEMO.command, ...DEMO.args]), "default"],
  "stdio --translate": [overStdio(() => ["stdio", "--translate", ...AUDIT, DEMO.command, ...DEMO.args]), "default"],
})) {
  test(`under ${verb}, each request has one line, with no payload`, async (t) => {
    const home = new Home(t, { "list.json": { mcpServers: { demo: DEMO } } });
    const [ask, file] = [await start(t, home), home.path("audit.jsonl")];
    await ask(request(1, "tools/list"));
    assert.equal(textOf(await ask(callTool(2, `${prefix}echo`, { text: "private words" }, { _meta: { traceparent: `00-${TRACE}-b7ad6b7169203331-01` } }))), "private words");
    const { time, duration_ms, request_bytes, response_bytes, ...line } = await audited(file, { method: "tools/call" });
    assert.deepEqual(line, { version: 1, event: "request", caller: null, server, method: "tools/call", tool: "echo", outcome: "ok", trace_id: TRACE });
    assert.ok(Date.parse(time) > 0 && duration_ms >= 0 && request_bytes > 100 && response_bytes > 50);
    assert.deepEqual(auditLines(file).map(({ event, method }) => method ?? event), ["start", "initialize", "tools/list", "tools/call"]);
    assert.doesNotMatch(readFileSync(file, "utf8"), /private words/);
    assert.equal(statSync(file).mode & 0o777, 0o600);
  });

  test(`under ${verb}, calls are refused while the file cannot be written, and no line is lost`, async (t) => {
    const home = new Home(t, { "list.json": { mcpServers: { demo: DEMO } } });
    const [ask, file] = [await start(t, home), home.path("audit.jsonl")];
    await audited(file, { method: "initialize" });
    renameSync(file, `${file}.1`);
    mkdirSync(file);
    let [id, answered] = [0, 0];
    const attempt = async () => {
      const { error } = await ask(callTool(++id, `${prefix}echo`, { text: "" }));
      answered += Number(!error);
      return error;
    };
    const error = await until(attempt, "a refusal");
    assert.deepEqual([error.code, error.message.endsWith("(--audit)")], [Code.overloaded, true]);
    rmdirSync(file);
    await until(async () => !(await attempt()), "a call to pass again");
    await until(() => auditLines(file).filter(({ outcome }) => outcome === "ok").length === answered, "a line for each call");
    await audited(file, { outcome: "refused", guard: "audit" });
  });
}

test("each way in which a request can end has its outcome, its caller, and the server's own name for the tool", async (t) => {
  const script = (it, child) => (it.params?.name === "fails" && child.send(success(it.id, { content: [], isError: true }))) || (it.params?.name === "breaks" && child.send(failure(it.id, -32603, "private words")));
  const { home, members } = await listOf(t, { a: { script, entry: { prefix: "x", denyTools: ["off"] } }, hidden: {} });
  home.write({ "access.yaml": 'roles: { r: { allow: "a/*", deny: "a/push" } }\ncallers: { ada: r }' });
  const [headers, file] = [addKey(home, "ada"), home.path("audit.jsonl")];
  const { url } = await serve(t, [...AUDIT, ...TEAM, "--watch", "--merge", "--search", "--servers", "list.json"], home.options());
  const session = await Session.open(url, { headers });
  for (const [id, name] of ["x__fails", "x__breaks", "x__push", "x__off", "hidden__any"].entries()) await session.ask(callTool(id, name));
  await session.ask(throughCallTool(5, "x__echo", { text: "" }));
  session.send(callTool(6, "x__long"));
  const child = await members.a.next();
  await child.call("long");
  session.send(cancel(6));
  const left = postModern(url, modern(callTool(7, "x__left")), headers);
  await child.call("left");
  left.close();
  for (const [tool, outcome, more] of [["fails", "tool_error"], ["breaks", "error", { code: -32603 }], ["push", "refused", { guard: "access" }], ["off", "refused", { guard: "deny-tool" }], ["echo", "ok"], ["long", "cancelled"], ["left", "abandoned"]]) {
    await audited(file, { caller: "ada", server: "a", tool, outcome, ...more });
  }
  await audited(file, { caller: "ada", tool: "hidden__any", guard: "access" });

  await post(url, initialize(), { authorization: "Bearer a-wrong-key" }).done();
  await audited(file, { event: "refusal", guard: "authentication", status: 401, address: "127.0.0.1" });
  await post(url, echo(1, ""), { ...headers, "mcp-session-id": "gone" }).done();
  await audited(file, { event: "refusal", caller: "ada", method: "tools/call", status: 404 });
  run(home, "keys", "revoke", "ada");
  await audited(file, { event: "key_revoked", caller: "ada" });
  home.write({ "access.yaml": "roles: {}", "list.json": { mcpServers: { demo: DEMO } } });
  for (const event of ["roles_changed", "servers_changed"]) await audited(file, { event });
  assert.doesNotMatch(readFileSync(file, "utf8"), /private words|a-wrong-key|mcpb_/);
});

test("--audit-arguments adds them without their secrets, and a name stays on its line", async (t) => {
  const home = new Home(t);
  const { url } = await serve(t, [...AUDIT, "--audit-arguments", "--api-key", "the-bridges-own-key", "--demo"], home.options());
  const session = await Session.open(url, { headers: { "x-api-key": "the-bridges-own-key" } });
  await session.ask(callTool(1, 'odd"\n{', { text: "has the-bridges-own-key", nested: [{ API_Token: "secret-1" }], count: 2 }));
  const line = await audited(home.path("audit.jsonl"), { tool: 'odd"\n{', caller: "api-key:1" });
  assert.deepEqual([line.arguments.count, line.arguments.nested], [2, [{ API_Token: "[redacted]" }]]);
  assert.match(line.arguments.text, /^has (?!the-bridges)/);
  await session.ask(request(2, "resources/read", { uri: "db://user:secret-1@host/table?token=secret-1" }));
  await audited(home.path("audit.jsonl"), { tool: "db://user@host/table" });
});

test("the audit and the log follow logrotate, whether it moves or truncates", async (t) => {
  const home = new Home(t);
  const { url } = await serve(t, [...AUDIT, "--log-file", "log", "--log-level", "debug", "--demo"], home.options());
  const session = await Session.open(url);
  const files = ["audit.jsonl", "log"].map((name) => home.path(name));
  for (const [tool, rotate] of Object.entries({ moved: (file) => renameSync(file, `${file}.1`), truncated: truncateSync })) {
    files.forEach((file) => rotate(file));
    await session.ask(callTool(1, tool));
    await audited(files[0], { tool });
    await until(() => statSync(files[1], { throwIfNoEntry: false }) && readFileSync(files[1], "utf8").includes(tool), "the log's line");
  }
});

test("- is stdout, but not where that is the protocol; and the last lines are written at the exit", async (t) => {
  const { bridge, url } = await serve(t, ["--audit", "-", "--demo"]);
  let stdout = "";
  bridge.child.stdout.on("data", (text) => (stdout += text));
  await postModern(url, modern(echo(1, ""))).done();
  bridge.child.kill("SIGTERM");
  await bridge.exited();
  assert.equal(JSON.parse(stdout.trim().split("\n").at(-1)).tool, "echo");
  assert.match((await runToEnd(t, ["stdio", "--audit", "-", "cat"])).stderr, /needs stdout, which carries the protocol/);
});
