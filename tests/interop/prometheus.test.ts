// A real Prometheus scrapes the bridge, and promtool checks the text, the alerts and the dashboard's queries.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { EXAMPLES, freePort, startOn } from "../support/edge.ts";
import { post, postModern } from "../support/http-client.ts";
import { callTool, initialize, modern } from "../support/messages.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { until } from "../support/wait.ts";

test("the alerts fire when they should", () => {
  assert.match(execFileSync("promtool", ["test", "rules", join(import.meta.dirname, "alerts.yml")], { encoding: "utf8" }), /SUCCESS/);
});

test("Prometheus scrapes a merged bridge with its own key, and each panel of the dashboard has data", async (t) => {
  const home = new Home(t, { "list.json": { mcpServers: { demo: DEMO } } });
  const { url, origin, port } = await serve(t, ["--metrics", "--metrics-key", "only-for-metrics", "--api-key", "for-calls-only", "--merge", "--servers", "list.json"], home.options());
  const load = async () => {
    for (const name of ["demo__echo", "demo__absent"]) await postModern(url, modern(callTool(1, name, { text: "" })), { "x-api-key": "for-calls-only" }).done();
    await post(url, initialize()).done();
  };
  await load();
  execFileSync("promtool", ["check", "metrics"], { input: await (await fetch(`${origin}/metrics`, { headers: { "x-api-key": "only-for-metrics" } })).text() });

  const job = { job_name: "bridge", scrape_interval: "1s", authorization: { credentials: "only-for-metrics" }, static_configs: [{ targets: [`127.0.0.1:${port}`] }] };
  home.write({ "prometheus.yml": { scrape_configs: [job] } });
  const own = await freePort();
  const prometheus = await startOn(t, own, ["prometheus", `--config.file=${home.path("prometheus.yml")}`, `--storage.tsdb.path=${home.path("data")}`, `--web.listen-address=127.0.0.1:${own}`]);
  for (const { title, targets } of JSON.parse(readFileSync(join(EXAMPLES, "monitoring/dashboard.json"), "utf8")).panels) {
    const query = targets[0].expr.replaceAll("$server", ".*").replaceAll("$__rate_interval", "1m");
    await until(async () => {
      const reply = await fetch(`${prometheus.origin}/api/v1/query?${new URLSearchParams({ query })}`);
      const { data } = reply.ok ? await reply.json() : {};
      return data?.result.some(({ value }) => !Number.isNaN(Number(value[1]))) || void (await load());
    }, `data for "${title}"`, 30_000);
  }
});
