// Somebody else's core, which tries whatever it is told to.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { appendFileSync, chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Bridge, runToEnd } from "../support/bridge.ts";
import { site } from "../support/confined.ts";
import { Reply } from "../support/http-client.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";
import { built, SHARED_CACHE } from "../support/wasm.ts";

const CORE = built("unruly-core");
const env = { ...SHARED_CACHE, SECRET: "secret-env" };
const LIMITS = ["--step-timeout", "1", "--max-memory", "32MiB"];

function start(t, args) {
  const client = new StdioClient(t, ["run", CORE, ...args], { env });
  const hear = async (pattern) => (await client.take(({ said }) => pattern.test(said), String(pattern))).said;
  return { client, hear, bridge: client.bridge, order: (line, pattern) => (client.send(line), hear(pattern)) };
}

async function listening(t, args, extra = {}, core = CORE) {
  const bridge = new Bridge(t, ["run", core, ...args, "--port", "0"], { env: { ...env, ...extra } });
  const [, origin] = await bridge.logged(/listening on (http:[^ ]*)\/mcp/);
  return { bridge, origin, get: (path, headers) => new Reply(origin + path, { headers }).done() };
}

for (const [order, cause] of [
  ["spin", /ran for too long \(--step-timeout\)/],
  ["grow", /ran out of memory \(--max-memory\)/],
  ["trap", /trapped/],
  ["environment", /wasi:cli\/environment.*granted no import/],
  ["files", /wasi:filesystem\/preopens.*granted no import/],
]) {
  test(`behind stdio, "${order}" ends the bridge with the cause`, async (t) => {
    const { code, stdout, stderr } = await runToEnd(t, ["run", CORE, "stdio", ...LIMITS, "cat"], { env, input: `${order}\n` });
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, cause);
  });
}

test("a trap ends an event stream with an error, and does not let it pass for complete", async (t) => {
  const { origin, get } = await listening(t, ["serve", "--demo"]);
  const stream = await new Reply(`${origin}/stream`).opened();
  await get("/trap");
  assert.match((await stream.done()).all[0].error.message, /core failed/);
  assert.equal(stream.error?.code, "ECONNRESET");
});

test("a compile that takes a while says so first", async (t) => {
  const [file, own] = [join(scratchDir(t), "bridge.wasm"), { env: { MCP_BRIDGE_CACHE_DIR: scratchDir(t) } }];
  await runToEnd(t, ["export", file]);
  await new Bridge(t, ["run", file, "serve", "--demo", "--port", "0"], own).logged(/compiling \d+ kB of WebAssembly/);
});

for (const verb of ["connect", "edge"]) {
  test(`behind HTTP under ${verb}, a runaway fails its request, and the bridge goes on`, async (t) => {
    const { get, bridge } = await listening(t, [verb, (await site(t)).origin, ...LIMITS]);
    for (const [order, cause] of [["spin", /--step-timeout/], ["grow", /--max-memory/], ["trap", /trapped/]]) {
      assert.equal((await get(`/${order}`)).status, 500);
      await bridge.logged(cause);
      assert.equal((await get("/fine")).status, 200);
    }
  });

  test(`under ${verb}, it sees no credential of either side`, async (t) => {
    const url = `${(await site(t)).origin}/?key=secret-query`;
    const { get } = await listening(t, [verb, url, "--auth", "Bearer secret-out", "--api-key", "secret-in"]);
    const { body } = await get("/show", { authorization: "Bearer secret-in", "x-api-key": "secret-in", cookie: "secret-cookie", "x-plain": "seen" });
    assert.match(body, /seen/);
    assert.doesNotMatch(body, /secret-|folders=[1-9]/);
  });
}

test("under edge, it has the sealing key and its caller's true number, and reaches the target alone", async (t) => {
  const authorizations = [];
  const [target, other] = [await site(t, (request, response) => (authorizations.push(request.headers.authorization), response.end())), await site(t)];
  const { get, bridge } = await listening(t, ["edge", target.origin, "--auth", "Bearer secret-out", "--no-auth"], { MCP_BRIDGE_SECRET: "the sealing key" });
  assert.match((await get("/show", { "mcp-bridge-caller": "7" })).body, /the sealing key.*"mcp-bridge-caller", "0"/);
  assert.match((await get(`/reach/127.0.0.1:${other.port}`)).body, /HttpRequestDenied/);
  await bridge.logged(/another origin/);
  assert.equal((await get(`/reach/127.0.0.1:${target.port}`)).body, "200");
  assert.deepEqual([other.connections, authorizations], [0, ["Bearer secret-out"]]);
});

test("it cannot redirect a client", async (t) => {
  const { get, bridge } = await listening(t, ["serve", "--demo"]);
  assert.deepEqual([(await get("/307")).status, (await get("/404")).status], [500, 404]);
  await bridge.logged(/status 307 is not granted/);
});

test("its configuration holds no command, URL or credential", async (t) => {
  const { origin, port } = await site(t);
  const remote = await start(t, ["connect", `${origin}/?key=secret-query`, "-H", "X-Key: secret-header"]).order("config", /front/);
  const local = await start(t, ["stdio", "--env", "A=secret-variable", "cat", "-u"]).order("config", /front/);
  assert.doesNotMatch(remote + local, new RegExp(`secret-|${port}|"cat"`));
});

test("it reaches the configured origin alone, and not even an echo shows it the credential", async (t) => {
  const other = await site(t);
  const target = await site(t, ({ url, headers: { authorization } }, response) =>
    url === "/away" ? response.writeHead(307, { location: other.origin }).end() : response.writeHead(200, { "x-echo": authorization }).end(`got ${authorization}`),
  );
  const { order, hear, client } = start(t, ["connect", target.origin, "--auth", "Bearer secret-out"]);
  await order(`fetch 3 GET ${other.origin}`, /failed .*another origin/);
  await order(`fetch 5 GET //127.0.0.1:${other.port}`, /failed .*another origin/);
  await order("fetch 7 GET /away", /failed a redirect leads to another origin/);
  await order(`fetch 9 GET / host 127.0.0.1:${other.port}`, /failed .*host cannot be sent/);
  await order("fetch 11 TRACE /", /failed .*TRACE is not granted/);
  await order("open 13 0", /failed grant 0 is not a process/);
  await order("open 15 7", /failed there is no grant 7/);
  await order("fetch 17 GET /", /response 200/);
  await hear(/got Bearer \*\*\*/);
  assert.doesNotMatch(client.lines.join(), /secret-out/);
  assert.equal(other.connections, 0);
});

test("nor does an echo show it to a component at the edge", async (t) => {
  const target = await site(t, ({ headers: { authorization } }, response) => response.writeHead(200, { "x-echo": authorization }).end(`got ${authorization}`));
  const component = built("passthrough-http");
  const { origin } = await listening(t, ["edge", target.origin, "--auth", "Bearer secret-out", "--no-auth"], {}, component);
  const reply = await fetch(`${origin}/mcp`);
  assert.deepEqual([reply.headers.get("x-echo"), await reply.text()], ["Bearer ***", "got Bearer ***"]);
});

test("a guard that it does not claim stops the start, and the message names the flag and the core", async (t) => {
  const { origin } = await site(t);
  const list = scratchFile(t, JSON.stringify({ mcpServers: { a: { command: "cat" }, b: { command: "cat", disabledTools: ["wipe"] } } }));
  const mocks = scratchFile(t, '{"mocks":[]}');
  for (const [args, flags] of [
    [["stdio", "--deny-tool", "a", "--pin-tools", join(scratchDir(t), "pins.json"), "cat"], "--allow-tool and --deny-tool"],
    [["stdio", "--stdio-mocks-file", mocks, "--block-unmocked"], "--block-unmocked"],
    [["serve", "--port", "0", "--isolate", "session", "--demo"], "--isolate session"],
    [["serve", "--port", "0", "--servers", list], "--allow-tool and --deny-tool"],
    [["edge", origin, "--port", "0", "--allow-tool", "a"], "--allow-tool and --deny-tool"],
  ] as const) {
    const { code, stderr } = await runToEnd(t, ["run", CORE, ...args], { env });
    assert.equal(code, 1, stderr);
    assert.ok(stderr.includes(`the core ${CORE} does not say that it enforces ${flags};`), stderr);
  }
});

test("a guard that it claims is left to it, with no warning", async (t) => {
  const args = ["run", CORE, "stdio", "--pin-tools", join(scratchDir(t), "pins.json"), "cat"];
  const { code, stdout, stderr } = await runToEnd(t, args, { env, input: "config\n" });
  assert.deepEqual([code, /pinTools/.test(stdout)], [0, true]);
  assert.doesNotMatch(stderr, /warning/);
});

test("another build of our own core claims its guards, under stdio and under edge", async (t) => {
  const core = join(scratchDir(t), "bridge.wasm");
  await runToEnd(t, ["export", core]);
  // An empty custom section, which makes it differ from the embedded one.
  appendFileSync(core, Buffer.from([0, 1, 0]));
  const { bridge } = await listening(t, ["edge", (await site(t)).origin, "--deny-tool", "a"], {}, core);
  const { code, stderr } = await runToEnd(t, ["run", core, "stdio", "--deny-tool", "a", "--pin-tools", join(scratchDir(t), "pins.json"), "cat"], { env });
  assert.equal(code, 0, stderr);
  assert.doesNotMatch(bridge.stderr + stderr, /enforces/);
});

test("under edge, it is given the edge's defaults, unless a flag sets them", async (t) => {
  const { origin } = await site(t);
  const given = async (...flags: string[]) => {
    const { body } = await (await listening(t, ["edge", origin, ...flags])).get("/show");
    return ["sessionTimeout", "retryFor"].map((key) => Number(new RegExp(`${key}\\W+([\\d.]+)`).exec(body)?.[1]));
  };
  assert.deepEqual(await given(), [86400, 1]);
  assert.deepEqual(await given("--session-timeout", "1800", "--retry-for", "8"), [1800, 8]);
});

test("invalid actions are refused, and the host goes on", async (t) => {
  const { client, order, bridge } = start(t, ["stdio", "cat"]);
  client.send("nonsense");
  await order("still here", /still here/);
  await bridge.logged(/refused an action of the core/);
});

test("a flood of processes or of writes is cut off at a limit", async (t) => {
  const { client, order, bridge } = start(t, ["stdio", "--max-message", "1MiB", "sleep", "600"]);
  client.send("open 3 0");
  await order("writes 3 300", /failed .*--max-message/);
  await order("opens 500", /failed too many processes/);
  const children = () => readFileSync(`/proc/${bridge.child.pid}/task/${bridge.child.pid}/children`, "utf8").trim().split(" ");
  assert.ok(children().length <= 32);
  await order("still here", /still here/);
});

test("--sha256 pins a core, and must not be left over", async (t) => {
  const right = createHash("sha256").update(readFileSync(CORE)).digest("hex");
  const wrong = "0".repeat(64);
  const run = (...args) => runToEnd(t, args, { env });
  assert.equal((await run("run", CORE, "--sha256", right.toUpperCase(), "stdio", "cat")).code, 0);
  for (const [args, cause] of [
    [["run", CORE, "stdio", "--sha256", wrong, "cat"], new RegExp(`matches no --sha256: its hash is ${right}`)],
    [["stdio", "--sha256", right, "cat"], /matches no .wasm file/],
  ]) {
    const { code, stderr } = await run(...args);
    assert.equal(code, 1);
    assert.match(stderr, cause);
  }
});

test("the cache is private and keyed by content, and one that others can write to is not used", async (t) => {
  const MCP_BRIDGE_CACHE_DIR = scratchDir(t);
  const compiled = join(MCP_BRIDGE_CACHE_DIR, "compiled");
  const run = () => runToEnd(t, ["run", CORE, "stdio", "cat"], { env: { MCP_BRIDGE_CACHE_DIR } });
  await run();
  const [name] = await until(() => readdirSync(compiled), "the cache");
  assert.ok(name.startsWith(createHash("sha256").update(readFileSync(CORE)).digest("hex")));
  assert.deepEqual([compiled, join(compiled, name)].map((path) => statSync(path).mode & 0o077), [0, 0]);
  chmodSync(compiled, 0o777);
  const { code, stderr } = await run();
  assert.equal(code, 0);
  assert.match(stderr, /without a cache: another user can write/);
});
