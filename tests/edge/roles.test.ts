// Named keys and roles at the edge, on each runtime.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { RUNTIMES, SECRET } from "../support/edge.ts";
import { postModern, Session } from "../support/http-client.ts";
import { callTool, modern, request, textOf } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { addKey, DOORS, run } from "../support/team.ts";

const ROLES = 'roles: { all: { allow: "*" }, some: { allow: ["a/*", "default/*"], deny: "*/countdown" } }\ncallers: { ada: all, reader: some }';

async function start(t, runtime, isMerged, roles = ROLES) {
  const { url } = await serve(t, ["--demo"]);
  const list = { mcpServers: { a: { url }, b: { url } } };
  const home = new Home(t, { "access.yaml": roles, "list.json": list });
  const keys = [addKey(home, "ada"), addKey(home, "reader"), addKey(home, "nobody")];
  const isHost = runtime === "host";
  const merged = isHost ? { MCP_BRIDGE_MERGE: "true", MCP_BRIDGE_SERVERS: home.path("list.json") } : { TARGET_SERVERS: JSON.stringify(list) };
  const callers = isHost ? { MCP_BRIDGE_KEYS: home.path("keys.json"), MCP_BRIDGE_ACCESS: home.path("access.yaml") } : { MCP_BRIDGE_CALLERS: run(home, "access", "export") };
  return { home, keys, ...(await RUNTIMES[runtime](t, { ...(isMerged ? merged : { TARGET_URL: url }), ...callers, MCP_BRIDGE_SECRET: SECRET })) };
}

for (const runtime of Object.keys(RUNTIMES)) {
  for (const prefix of ["", "a__"]) {
    test(`on ${runtime}, roles hold for ${prefix ? "a merged list" : "one server"}`, async (t) => {
      const { origin, keys } = await start(t, runtime, !!prefix);
      for (const open of [DOORS["a session"], DOORS["2026-07-28"]]) {
        const [ada, reader, nobody] = await Promise.all(keys.map((key) => open(origin, key)));
        const tools = async (ask) => (await ask(request(1, "tools/list"))).result.tools.map(({ name }) => name);
        assert.deepEqual([(await tools(ada)).length, await tools(reader), await tools(nobody)], [prefix ? 4 : 2, [`${prefix}echo`], []]);
        assert.equal(textOf(await reader(callTool(2, `${prefix}echo`, { text: "mine" }))), "mine");
        for (const name of [`${prefix}countdown`, ...(prefix && ["b__echo"])]) assert.match((await reader(callTool(3, name))).error.message, /Unknown tool/);
        await assert.rejects(open(origin, { authorization: "Bearer mcpb_wrong" }), /401/);
      }
    });
  }
}

test("our host keeps a role's rate and ends a revoked caller's stream; other runtimes are not given what they cannot count", async (t) => {
  const { url, keys, home } = await start(t, "host", false, ROLES.replace("deny:", "rate: 2/hour, deny:"));
  const statuses = [];
  for (const key of [keys[1], keys[1], keys[1], keys[0]]) statuses.push((await postModern(url, modern(callTool(1, "echo", { text: "" })), key).done()).status);
  assert.deepEqual(statuses, [200, 200, 429, 200]);
  assert.match((await runToEnd(t, ["access", "export"], home.options())).stderr, /only our own host can count/);
  const stream = await (await Session.open(url, { headers: keys[0] })).stream().opened();
  assert.equal(stream.status, 200);
  run(home, "keys", "revoke", "ada");
  await stream.done();
});
