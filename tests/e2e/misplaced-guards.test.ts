// A guard of ours that was given to the server: after its command, or among its variables.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BRIDGE, listen, runToEnd, serve } from "../support/bridge.ts";
import { Children, serveScripted } from "../support/children.ts";
import { post } from "../support/http-client.ts";
import { initialize } from "../support/messages.ts";
import { DEMO, Home } from "../support/server-lists.ts";

const KEY = "MCP_BRIDGE_API_KEY";
const FILES = {
  "key.env": `${KEY}=secret-1`,
  "deny.env": "MCP_BRIDGE_DENY_TOOL=echo",
  "plain.json": { mcpServers: { a: DEMO } },
  "keyed.json": { mcpServers: { a: { ...DEMO, env: { [KEY]: "secret-1" } }, b: DEMO } },
  "filed.json": { mcpServers: { a: { ...DEMO, envFile: "key.env" } } },
};
const OPEN = /MCP_BRIDGE_API_KEY in .* would be open: the key belongs in --api-key, or in .* the bridge's own environment/;

for (const [line, cause] of [
  ["serve --port 0 --demo --env-file key.env", OPEN],
  [`serve --port 0 --demo --env ${KEY}=secret-1`, OPEN],
  ["serve --port 0 --servers plain.json --env-file key.env", OPEN],
  ["serve --port 0 --servers plain.json --servers-env-file key.env", OPEN],
  ["serve --port 0 --servers keyed.json", OPEN],
  ["serve --port 0 --servers filed.json", OPEN],
  ["connect --port 0 --servers keyed.json --server a", OPEN],
  ["serve --port 0 --demo --env MCP_PROXY_API_KEY=secret-1", /would be open: the key belongs in --api-key/],
  ["serve --port 0 --demo --env MCP_BRIDGE_OAUTH_ISSUER=issuer", /would be open: give --oauth-issuer/],
  ["serve --port 0 --demo --env-file deny.env", /every tool would be offered: give --deny-tool/],
  ["stdio --env-file deny.env cat", /every tool would be offered: give --deny-tool/],
]) {
  test(`${line} does not start`, async (t) => {
    const { code, stderr } = await runToEnd(t, line.split(" "), new Home(t, FILES).options());
    assert.equal(code, 2, stderr);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /secret-1/);
  });
}

test("beside a real guard the key is the server's alone, and the log says so", async (t) => {
  const { url, bridge, child } = await serveScripted(t, ["--env-file", "key.env", "--api-key", "secret-2"], new Home(t, FILES).options());
  await bridge.logged(/warning: MCP_BRIDGE_API_KEY in --env-file .* is for the server/);
  assert.equal(child.identity.env[KEY], "secret-1");
  assert.equal((await post(url, initialize(), { authorization: "Bearer secret-1" }).done()).status, 401);
});

test("--no-auth confirms an open endpoint, and stdio has none", async (t) => {
  const options = new Home(t, FILES).options();
  assert.equal((await post((await serve(t, ["--demo", "--env-file", "key.env", "--no-auth"], options)).url, initialize()).done()).status, 200);
  const { stdout, stderr } = await runToEnd(t, ["stdio", "--env-file", "key.env", "printenv", KEY], options);
  assert.deepEqual([stdout, stderr], ["secret-1\n", ""]);
});

test("a variable that only the edge reads gets a warning elsewhere", async (t) => {
  const { bridge } = await serve(t, ["--demo"], { env: { MCP_BRIDGE_DENY_TOOL: "echo" } });
  await bridge.logged(/warning: MCP_BRIDGE_DENY_TOOL has no effect under this verb; give --deny-tool/);
});

test("stdio CMD --deny-tool X still goes to the command, with a warning", async (t) => {
  const { stdout, stderr } = await runToEnd(t, ["stdio", "echo", "--deny-tool", "x", "--sandbox", "--api-key=k", "--allow-net"]);
  assert.equal(stdout, "--deny-tool x --sandbox --api-key=k --allow-net\n");
  assert.deepEqual(stderr.match(/--[a-z-]+(?= follows the command.*put it before the command)/g), ["--deny-tool", "--sandbox"]);
});

test("so does a guard after the command of serve, of doctor, or of an entry", async (t) => {
  const children = await Children.prepare(t);
  const [command, ...args] = [...children.command, "--api-key=secret-1", "--pin-tools", "p"];
  const options = new Home(t, { "mcp.json": { mcpServers: { a: { command, args } } } }).options();
  for (const [flags, warned] of [
    [["--", command, ...args], ["--pin-tools", "--api-key"]],
    [["--api-key", "secret-2", "--stdio", [command, ...args].map((word) => `'${word}'`).join(" ")], ["--pin-tools"]],
    [["--servers", "mcp.json"], ["--pin-tools"]],
  ]) {
    const { bridge } = await listen(t, ["serve", ...flags], options);
    await bridge.logged(/listening on/);
    assert.deepEqual(bridge.stderr.match(/(?<=warning: )--[a-z-]+(?= .*does not enforce it; (?:put it before the command|give it to the bridge instead))/g), warned);
    assert.doesNotMatch(bridge.stderr, /secret-/);
  }
  assert.match((await runToEnd(t, ["doctor", "--", command, ...args, "--sandbox"])).stdout, /warning +--sandbox follows the command/);
});

test("a bridge behind the bridge enforces its own flags", async (t) => {
  const { code, stderr } = await runToEnd(t, ["stdio", BRIDGE, "stdio", "--deny-tool", "x", "true"]);
  assert.deepEqual([code, stderr], [0, ""]);
});
