// The released WIT is unchanged, and the released core runs under today's host.
import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { BRIDGE, runToEnd } from "../support/bridge.ts";
import { Children } from "../support/children.ts";
import { freePort, SECRET, startOn } from "../support/edge.ts";
import { postModern, Session } from "../support/http-client.ts";
import { callTool, Code, echo, modern, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { SHARED_CACHE } from "../support/wasm.ts";
import { outlineOf, readFixture } from "./fixtures.ts";

const CORE = process.env.MCP_BRIDGE_RELEASED_CORE ?? join(homedir(), ".cache/mcp-bridge/released/06486af.wasm");
const KEYS = ["--api-key", "first-key", "--api-key", "second-key"];

function run(verb, ...args) {
  assert.ok(existsSync(CORE), `${CORE} is missing: run ./x released, or set MCP_BRIDGE_RELEASED_CORE`);
  return ["run", CORE, verb, "--deny-tool", "wipe", ...args];
}

async function assertBridges(ask) {
  assert.equal(textOf(await ask(echo(1, "hello"))), "hello");
  assert.equal((await ask(callTool(2, "wipe"))).error.code, Code.invalidParams);
}

for (const [flags, named] of [[["--access", "access.yaml"], "--access"], [["--isolate", "caller"], "--isolate caller"]]) {
  test(`the released core does not claim ${named}, and so is refused with it`, async (t) => {
    const home = new Home(t, { "access.yaml": "roles: {}" });
    const { code, stderr } = await runToEnd(t, run("serve", "--demo", "--port", "0", ...KEYS, ...flags), { ...home.options(SHARED_CACHE), expectedMs: 120_000 });
    assert.equal(code, 1);
    assert.ok(stderr.includes(`does not say that it enforces ${named};`), stderr);
  });
}

test("each released interface is as it was, and each world has lost nothing", () => {
  const files = globSync(join(import.meta.dirname, "../../wit/**/*.wit"));
  const today = Object.assign({}, ...files.map((file) => outlineOf(readFileSync(file, "utf8"))));
  for (const [name, items] of Object.entries(readFixture("wit.json"))) {
    const kept = today[name]?.filter((item) => name.startsWith("interface") || items.includes(item));
    assert.deepEqual(kept?.toSorted(), items.toSorted(), name);
  }
});

test("the released core names no guards, so one that it had gets a warning and holds", async (t) => {
  const client = await new StdioClient(t, run("connect", (await Remote.start(t)).url), { env: SHARED_CACHE }).handshake();
  await client.bridge.logged(/policy.*not the bridge's own.*--deny-tool/);
  await assertBridges((message) => client.ask(message));
});

for (const era of ["legacy", "modern"]) {
  const command = async (t) => ["--", ...(await Children.prepare(t, { era })).command];
  const url = async (t) => [(await Remote.start(t, { era })).url];

  for (const [words, server] of [[["connect"], url], [["stdio", "--translate"], command], ...(era === "legacy" ? [[["stdio"], command]] : [])]) {
    test(`the released core runs ${words.join(" ")}, with a ${era} server`, async (t) => {
      const client = await new StdioClient(t, run(...words, ...(await server(t))), { env: SHARED_CACHE }).handshake();
      await assertBridges((message) => client.ask(message));
    });
  }

  for (const [verb, server] of [["serve", command], ["edge", url]]) {
    test(`the released core runs ${verb}, with a ${era} server, and keeps callers apart`, async (t) => {
      const port = await freePort();
      const args = run(verb, "--port", String(port), ...KEYS, ...(await server(t)));
      const { url } = await startOn(t, port, [BRIDGE, ...args], { ...SHARED_CACHE, MCP_BRIDGE_SECRET: SECRET });
      const headers = { "x-api-key": "second-key" };
      const session = await Session.open(url, { headers });
      await assertBridges((message) => session.ask(message));
      await assertBridges((message) => postModern(url, modern(message), headers).answer(message.id));
      assert.equal((await session.send(echo(3, "theirs"), { "x-api-key": "first-key" }).done()).status, 404);
    });
  }
}
