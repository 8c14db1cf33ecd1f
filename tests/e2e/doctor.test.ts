import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { BRIDGE, runToEnd, serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { Children } from "../support/children.ts";
import { site } from "../support/confined.ts";
import { Issuer } from "../support/issuer.ts";
import { failure, success } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { page, tool } from "../support/tools.ts";

/** The details by name, and the one check that failed, if any. */
async function examine(t, ...args) {
  const { code, stdout, stderr } = await runToEnd(t, ["doctor", "--json", ...args]);
  assert.ok(stdout, stderr);
  const { ok, checks } = JSON.parse(stdout);
  const failed = checks.filter((check) => !check.ok);
  assert.deepEqual([code, ok, failed.length <= 1], [failed.length, failed.length === 0, true], stdout);
  assert.doesNotMatch(stdout, /secret-1/);
  return { ...Object.fromEntries(checks.map(({ name, detail }) => [name, detail])), failed: failed[0] && `${failed[0].name}: ${failed[0].detail}; ${failed[0].advice}` };
}

test("a sound command takes a few lines", async (t) => {
  const { code, stdout } = await runToEnd(t, ["doctor", "--", BRIDGE, "demo-server"]);
  assert.equal(code, 0);
  assert.deepEqual(stdout.replace(/[\d.]+ ms/g, "T").split("\n").map((line) => line.replace(/ +/g, " ")), [
    "ok transport stdio",
    "ok server mcp-bridge-demo 0.1.0",
    "ok era legacy, 2025-11-25",
    "ok capabilities tools",
    "ok tools 2",
    "ok latency T to the first answer, T for a list",
    "ok stdout nothing but messages",
    "",
  ]);
});

for (const [era, expected] of [["legacy", /^legacy, 2025-11-25$/], ["modern", /^modern, .*2026-07-28/]]) {
  test(`a ${era} server at a URL has its pages counted, and no tool called`, async (t) => {
    const pages = [[tool("a"), tool("b")], [tool("c")]];
    const remote = await Remote.start(t, { era, script: (x) => x.subject === "tools/list" && x.json(success(x.message.id, page(pages, x.message))) });
    const found = await examine(t, remote.url.replace("127.0.0.1", "localhost"));
    assert.deepEqual([found.failed, found.transport, found.authorization, found.tools], [undefined, "Streamable HTTP", "none is needed", "3"]);
    assert.match(found.era, expected);
    assert.match(found.name, /localhost is .*127\.0\.0\.1/);
    assert.ok(remote.all.every(({ message }) => message?.method !== "tools/call"));
  });
}

test("the old transport is named", async (t) => {
  const { origin } = await serve(t, ["--demo"]);
  assert.match((await examine(t, `${origin}/sse`)).transport, /HTTP\+SSE/);
});

test("a key or a login that is missing, wrong or right", async (t) => {
  const { url } = await serve(t, ["--demo", "--api-key", "secret-1"]);
  assert.match((await examine(t, url)).failed, /^authorization: .*--auth/);
  assert.match((await examine(t, url, "--auth", "secret-1")).failed, /^authorization: .*scheme/);
  assert.match((await examine(t, url, "--auth", "Bearer secret-1")).authorization, /accepted/);
  const issuer = await Issuer.start(t);
  issuer.metadata = { token_endpoint: `${issuer.url}/token` };
  assert.match((await examine(t, (await serve(t, ["--demo", "--oauth-issuer", issuer.url])).url)).failed, /^authorization: .*a person has to log in.*login/);
});

test("a certificate that is not trusted, and TLS where there is none", async (t) => {
  const tls = makeCertificates(t);
  const { url } = await Remote.start(t, { tls });
  assert.match((await examine(t, url)).failed, /^tls: .*--ca-file/);
  assert.equal((await examine(t, url, "--ca-file", tls.caFile)).failed, undefined);
  assert.match((await examine(t, (await site(t)).origin.replace("http", "https"))).failed, /^tls: .*http:\/\//);
});

test("a server that shows an authority's certificate, and TLS that the URL does not ask for", async (t) => {
  const { caFile } = makeCertificates(t);
  const { url } = await serve(t, ["--demo", "--tls-cert", caFile, "--tls-key", caFile.replace(/pem$/, "key")]);
  assert.match((await examine(t, url, "--ca-file", caFile)).failed, /^tls: .*CA:FALSE/);
  assert.match((await examine(t, url.replace("https", "http"))).failed, /^connection: .*https:\/\//);
});

test("a confined command that fails is told the flags to add, and works with them", async (t) => {
  const home = new Home(t, { "my settings": "x", "logs/old": "" });
  const command = ["--", "sh", "-c", 'cat "$1/absent"; cat "$1/my settings" >&2; echo > "$1/logs/new" && exec "$0" demo-server', BRIDGE, home.root];
  const { failed } = await examine(t, "--sandbox", ...command);
  assert.ok(failed.endsWith(`again: --allow-read '${home.path("my settings")}' --allow-write ${home.path("logs")}`), failed);
  const flags = ["--sandbox", "--allow-read", home.path("my settings"), "--allow-write", home.path("logs")];
  assert.ok((await examine(t, ...flags, ...command)).failed.endsWith(`again: --allow-read ${BRIDGE}`));
  const sound = await examine(t, ...flags, "--allow-read", BRIDGE, ...command);
  assert.deepEqual([sound.failed, sound.sandbox], [undefined, "nothing was refused"]);
});

test("a confined command is told of the hosts that it wanted, with or without the proxy", async (t) => {
  const target = await site(t);
  const { failed } = await examine(t, "--sandbox", "--", "sh", "-c", 'curl -s "$0" >&2; curl -s --noproxy "*" "$0"', target.origin);
  assert.ok(failed.endsWith(`--allow-net 127.0.0.1:${target.port} --allow-net :${target.port}`), failed);
  assert.equal(target.connections, 0);
});

test("a handshake that never ends is not called trusted", async (t) => {
  const silent = createServer((socket) => socket.on("error", () => {}).resume());
  await once(silent.listen(0, "127.0.0.1"), "listening");
  t.after(() => silent.close());
  const { failed, tls } = await examine(t, `https://127.0.0.1:${silent.address().port}/mcp`, "--timeout", "0.5");
  assert.deepEqual([failed.split(":")[0], tls], ["connection", undefined]);
});

test("a server that is down, a web page, a wrong path, and silence", async (t) => {
  const down = await Remote.start(t);
  down.stop();
  assert.match((await examine(t, `${down.url}?key=secret-1`)).failed, /^connection: .*refused.*running/);
  assert.match((await examine(t, (await site(t)).origin)).failed, /^transport: .*path/);
  assert.match((await examine(t, `${(await serve(t, ["--demo"])).origin}/wrong`)).failed, /^transport: .*\/mcp/);
  assert.match((await examine(t, (await site(t, () => {})).origin, "--timeout", "0.5")).failed, /^transport: .*--timeout/);
});

test("a name that is too long for any name server to be asked", async (t) => {
  assert.match((await examine(t, `https://${"a".repeat(70)}.invalid/mcp`)).failed, /^name: .*spelling/);
});

test("a command that is missing, fails, is silent, or prints to stdout", async (t) => {
  assert.match((await examine(t, "--", "no-such-program")).failed, /^command: .*no-such-program.*PATH/);
  assert.match((await examine(t, "--", "sh", "-c", "echo KEY is not set >&2; exit 3")).failed, /^transport: .*3.*KEY is not set.*--env/);
  assert.match((await examine(t, "--timeout", "0.5", "--", "sleep", "600")).failed, /^transport: .*flushes/);
  assert.match((await examine(t, "--", "sh", "-c", `echo Starting up; exec '${BRIDGE}' demo-server`)).failed, /^stdout: 1 stray line, from: Starting up.*stderr/);
});

test("a list that fails", async (t) => {
  const children = await Children.prepare(t, { script: (message, child) => message.method === "tools/list" && child.send(failure(message.id, -32603, "no database")) });
  assert.match((await examine(t, "--", ...children.command)).failed, /^tools: no database/);
});

for (const [name, command, error] of [
  ["Node", ["node", "-e", "require('no-such-package')"], "Error: Cannot find module 'no-such-package'"],
  ["Node, with fields", ["node", "-e", "fs.readFileSync('/no/such/file')"], "Error: ENOENT: no such file or directory"],
  ["Python", ["python3", "-c", "import no_such_package"], "ModuleNotFoundError: No module named 'no_such_package'"],
  ["a long usage text", ["sh", "-c", "{ echo 'error: no KEY'; seq 500; } >&2; exit 2"], "error: no KEY"],
]) {
  test(`the error itself is quoted from ${name}`, async (t) => {
    const { transport } = await examine(t, "--", ...command);
    assert.ok(transport.split("its stderr says: ")[1].includes(error), transport);
  });
}

test("the lines around an error follow it, once", async (t) => {
  const { stdout } = await runToEnd(t, ["doctor", "--", "sh", "-c", "printf 'Error: no KEY\\n    at main (a.js:1:2)\\nset it first\\n' >&2; exit 1"]);
  assert.deepEqual(stdout.match(/(?<=^ +\| ).*/gm), ["Error: no KEY", "set it first"]);
});

test("a list gets one table, and --server the checks of one", async (t) => {
  const [{ origin }, guarded] = await Promise.all([serve(t, ["--demo"]), serve(t, ["--demo", "--api-key", "key"])]);
  const mcpServers = {
    demo: DEMO,
    fewer: { ...DEMO, disabledTools: ["countdown"], color: "red" },
    old: { type: "sse", url: `${origin}/sse` },
    refused: { url: guarded.url, headers: { Authorization: "Bearer secret-1" } },
    crashing: { command: "node", args: ["-e", "throw new Error('no KEY')"] },
    missing: { command: "no-such-program" },
    unset: { ...DEMO, env: { A: "${NOT_SET}" } },
    "off\n": { ...DEMO, disabled: true },
  };
  const home = new Home(t, { "mcp.json": { mcpServers } });
  const { code, stdout } = await runToEnd(t, ["doctor", "--servers", "mcp.json"], home.options());
  const lines = stdout.replace(/ +/g, " ").split("\n");
  [
    /^SERVER STATE TOOLS CAUSE$/,
    /^demo ok 2$/,
    /^fewer ok 1 warning: .*`color` has no effect/,
    /^old ok 2$/,
    /^refused FAIL - authorization: .*401/,
    /^crashing FAIL - transport: .*Error: no KEY/,
    /^missing FAIL - .*no-such-program/,
    /^unset FAIL - .*NOT_SET is not set/,
    /^off\\n off - its entry says so$/,
  ].forEach((pattern, place) => assert.match(lines[place], pattern));
  assert.deepEqual([code, stdout.includes("secret-1")], [1, false]);
  assert.match((await examine(t, "--servers", home.path("mcp.json"), "--server", "old")).transport, /HTTP\+SSE/);
  assert.match((await examine(t, "--servers", home.path("mcp.json"), "--server", "missing")).failed, /^command: .*PATH/);
});

test("a list passes with a server that is off, and takes no credential for all", async (t) => {
  const options = new Home(t, { "mcp.json": { mcpServers: { a: DEMO, b: { disabled: true } } } }).options();
  assert.equal((await runToEnd(t, ["doctor", "--servers", "mcp.json"], options)).code, 0);
  assert.match((await runToEnd(t, ["doctor", "--servers", "mcp.json", "--auth", "Bearer a"], options)).stderr, /every server; pick one with --server/);
});
