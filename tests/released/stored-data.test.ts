// What the released binary stored still opens, whole.
import assert from "node:assert/strict";
import { chmodSync, cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { listen, runToEnd } from "../support/bridge.ts";
import { RUNTIMES } from "../support/edge.ts";
import { Session } from "../support/http-client.ts";
import { converse } from "../support/intercepted.ts";
import { echo, FRAGILE_JSON, request, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { namesIn, ROUTES, tool } from "../support/tools.ts";
import { authorityAtStoredUrl, fixture, readFixture, standAtStoredUrl, STORED_URL } from "./fixtures.ts";

const LOGINS = [[1, []], [3, ["--account", "work", "--scope", "read write", "--header", "X-Team: blue"]]];

for (const [serial, flags] of LOGINS) {
  test(`the tokens of \`${["login", ...flags].join(" ")}\` are found, used, refreshed and revoked`, async (t) => {
    const authority = await authorityAtStoredUrl(t);
    const env = { HOME: scratchDir(t) };
    const store = join(env.HOME, process.platform === "darwin" ? "Library/Application Support" : ".local/share", "mcp-bridge/tokens");
    cpSync(fixture("tokens"), store, { recursive: true });
    chmodSync(store, 0o700);
    for (const name of readdirSync(store)) chmodSync(join(store, name), 0o600);
    authority.accessTokens.add(`access-secret-${serial}`);
    authority.refreshTokens.add(`refresh-secret-${serial + 1}`);

    const client = await new StdioClient(t, ["connect", authority.url, ...flags], { env }).handshake();
    assert.equal(textOf(await client.ask(echo(1, "stored"))), "stored");
    assert.deepEqual(authority.grants, []);
    authority.accessTokens.clear();
    assert.equal(textOf(await client.ask(echo(2, "refreshed"))), "refreshed");
    assert.deepEqual([authority.grants, authority.visits], [["refresh_token"], []]);
    assert.equal((await runToEnd(t, ["logout", authority.url, ...flags], { env })).code, 0);
    assert.deepEqual([...authority.refreshTokens], []);
  });
}

test("pins keep what was accepted, and the change that was withheld", async (t) => {
  const file = scratchFile(t, readFileSync(fixture("pins.json")));
  assert.match((await runToEnd(t, ["pins", file])).stdout, /^default\/changed: withheld\n.*Does it.*\n.*Does more.*\n$/);
  const tools = [tool("echo"), tool("other", "Is not what was pinned."), tool("changed", "Does more.")];
  const { ask } = await ROUTES.stdio(t, ["--pin-tools", file], { list: () => ({ tools }) });
  assert.deepEqual(namesIn(await ask(request(1, "tools/list"))), ["echo"]);
  assert.equal((await runToEnd(t, ["pins", file, "--accept", "changed"])).code, 0);
  assert.deepEqual(namesIn(await ask(request(2, "tools/list"))), ["echo", "changed"]);
});

test("a recording replays every answer as it was", async (t) => {
  const entries = readFileSync(fixture("recording.jsonl"), "utf8").split("\n");
  const going = (direction) => entries.filter((line) => line.includes(`"direction":"${direction}"`)).map((line) => /"message":(.*)}$/.exec(line)[1]);
  const { stdout } = await converse(t, ["--replay", fixture("recording.jsonl")], going("to-server"));
  assert.deepEqual(stdout.trimEnd().split("\n"), going("from-server"));
  assert.ok(stdout.includes(FRAGILE_JSON));
});

// These were sealed for a hundred years.
for (const { era, secret, keys, caller, serverSession, id } of readFixture("sealed-ids.json")) {
  const variables = { TARGET_URL: STORED_URL.href, MCP_BRIDGE_SECRET: secret };
  const withOneKey = Object.entries(RUNTIMES).map(([name, start]) => [name, (t) => start(t, { ...variables, ...(caller && { MCP_BRIDGE_API_KEY: caller }) })]);
  const withSeveral = [["host", (t) => listen(t, ["edge", ...keys.flatMap((key) => ["--api-key", key])], { env: variables })]];

  for (const [runtime, start] of keys.length > 1 ? withSeveral : withOneKey) {
    test(`${runtime}: a sealed id opens, for a ${era} server and ${keys.length} keys`, async (t) => {
      const remote = await Remote.start(t, { era });
      remote.sessions.add(serverSession);
      await standAtStoredUrl(t, remote.url);
      const { url } = await start(t);
      const session = (key) => new Session(url, { "mcp-session-id": id, "x-api-key": key });
      assert.equal(textOf(await session(caller).ask(echo(1, "resumed"))), "resumed");
      assert.equal(remote.all.at(-1).headers["mcp-session-id"], serverSession);
      for (const other of keys.filter((key) => key !== caller)) assert.equal((await session(other).send(echo(2, "theirs")).done()).status, 404);
    });
  }
}
