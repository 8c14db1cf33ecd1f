// `/metrics` of a whole bridge. interop/prometheus.test.ts has a real scraper.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { listOf } from "../support/merged.ts";
import { callTool, echo, initialize, modern, success } from "../support/messages.ts";
import { metricReaches, readMetrics } from "../support/metrics.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { addKey, TEAM } from "../support/team.ts";

const calls = (server, tool, outcome = "ok") => `mcp_bridge_requests_total{server="${server}",method="tools/call",tool="${tool}",outcome="${outcome}"}`;

test("a list has series by server and tool, the released ones summed, and no label that a client made up", async (t) => {
  const script = (it, child) => it.params?.name === "fails" && child.send(success(it.id, { content: [], isError: true }));
  const { home } = await listOf(t, { 'a"b': { tools: ["one", "fails"], script, entry: { prefix: "a" } }, own: { era: "modern", tools: ["two"], entry: { isolate: "session" } }, down: { entry: { command: "no-such-command" } } });
  const { origin, url } = await serve(t, ["--metrics", "--merge", "--deny-tool", "off", "--servers", "list.json"], home.options());
  const session = await Session.open(url);
  for (const [id, name] of ["a__one", "a__fails", "own__two", "a__off", "a__made-up-1", "a__made-up-2", "made-up-3"].entries()) await session.ask(callTool(id, name));
  await (await Session.open(`${origin}/servers/own/mcp`)).ask(callTool(1, "two"));
  const metrics = await readMetrics(origin);
  const expected = {
    [calls('a\\"b', "one")]: 1,
    [calls('a\\"b', "fails", "tool_error")]: 1,
    [calls("own", "two")]: 2,
    [calls('a\\"b', "(unlisted)")]: 2,
    [calls("", "(unlisted)", "error")]: 1,
    'mcp_bridge_request_duration_seconds_count{server="own",method="tools/call",tool="two"}': 2,
    'mcp_bridge_refusals_total{guard="deny-tool"}': 1,
    'mcp_bridge_server_state{server="down",state="failed"}': 1,
    'mcp_bridge_calls_total{method="tools/call"}': 8,
    mcp_bridge_sessions: 2,
  };
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((series) => [series, metrics[series]])), expected);
  assert.doesNotMatch(Object.keys(metrics).join(), /made-up/);
});

test("a scraper needs no right to call tools, and a caller with none to the metrics gets none", async (t) => {
  const home = new Home(t, { "access.yaml": 'roles: { all: { allow: "*" }, scrape: { metrics: true } }\ncallers: { ada: all, prometheus: scrape }', "list.json": { mcpServers: { demo: DEMO } } });
  const [ada, prometheus, own] = [addKey(home, "ada"), addKey(home, "prometheus"), { authorization: "Bearer only-for-metrics" }];
  const { origin, url } = await serve(t, [...TEAM, "--metrics", "--metrics-key", "only-for-metrics", "--merge", "--servers", "list.json"], home.options());
  const status = async (headers, path = "/metrics") => (await new Reply(origin + path, { headers }).done()).status;
  assert.deepEqual(await Promise.all([{}, ada, prometheus, own].map((headers) => status(headers))), [401, 403, 200, 200]);
  assert.equal(await status(ada, "/servers/demo/metrics"), 403);
  assert.equal((await post(url, initialize(), own).done()).status, 401);
  assert.ok((await postModern(url, modern(callTool(1, "demo__echo")), prometheus).answer(1)).error);
});

test("with a client on stdio, the metrics have a port of their own", async (t) => {
  const client = await new StdioClient(t, ["connect", (await serve(t, ["--demo"])).url, "--metrics", "--status", "--status-port", "0"]).handshake();
  const [, origin] = await client.bridge.logged(/the status page is at (\S+)\/status/);
  await client.ask(echo(1, ""));
  await metricReaches(origin, calls("default", "echo"), 1);
  assert.equal(client.all.length, 2);
});
