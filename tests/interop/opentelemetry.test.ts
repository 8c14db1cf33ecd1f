// Spans and metrics, as a receiver on the official messages reads them.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { serve } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { python } from "../support/confined.ts";
import { postModern, Session } from "../support/http-client.ts";
import { readLines } from "../support/inbox.ts";
import { callTool, echo, failure, modern, success, textOf } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { until } from "../support/wait.ts";

const [TRACE, PARENT] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const PEER = join(import.meta.dirname, "traced-peer.py");
const hex = (base64 = "") => Buffer.from(base64, "base64").toString("hex");
const attributesOf = ({ attributes }) => Object.fromEntries(attributes.map(({ key, value }) => [key, value.stringValue]));

async function startReceiver(t) {
  const child = spawn(python(), [join(import.meta.dirname, "otlp-receiver.py")], { stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => child.kill("SIGKILL"));
  const lines = [];
  readLines(child.stdout, (line) => lines.push(JSON.parse(line)));
  const { port } = await until(() => lines[0], "the receiver's port");
  const spans = () => lines.flatMap((line) => line.resourceSpans ?? []).flatMap(({ resource, scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans).map((span) => ({ ...span, service: attributesOf(resource)["service.name"] })));
  return { lines, spans, env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}` } };
}

test("one trace runs from an SDK client through a merged bridge to an SDK server", async (t) => {
  const { spans, env } = await startReceiver(t);
  const home = new Home(t, { "list.json": { mcpServers: { python: { command: python(), args: [PEER, "server"] } } } });
  const { url } = await serve(t, ["--merge", "--servers", "list.json"], home.options({ ...env, OTEL_BSP_SCHEDULE_DELAY: "50" }));
  await promisify(execFile)(python(), [PEER, "client", url], { env });
  const callOf = (service) => until(() => spans().find((span) => span.service === service && span.name.includes("tools/call")), `the span of the ${service}`);
  const [client, bridge, server] = await Promise.all(["client", "mcp-bridge", "server"].map(callOf));
  assert.deepEqual([bridge.traceId, server.traceId, bridge.parentSpanId, server.parentSpanId], [client.traceId, client.traceId, client.spanId, bridge.spanId]);
  assert.deepEqual([bridge.name, bridge.kind, attributesOf(bridge)["mcp_bridge.server"]], ["tools/call greet", "SPAN_KIND_SERVER", "python"]);
});

test("a header's trace is continued, errors have their type, and all that is queued goes at the exit", async (t) => {
  const { spans, lines, env } = await startReceiver(t);
  const script = (it, child) => (it.params?.name === "fails" && child.send(success(it.id, { content: [], isError: true }))) || (it.params?.name === "breaks" && child.send(failure(it.id, -32603, "no")));
  const more = { OTEL_SERVICE_NAME: "team-bridge", OTEL_EXPORTER_OTLP_HEADERS: "x-team=a%20b", OTEL_BSP_SCHEDULE_DELAY: "600000" };
  const { url, bridge, child } = await serveScripted(t, [], { script, env: { ...env, ...more } });
  await postModern(url, modern(echo(1, "")), { traceparent: `00-${TRACE}-${PARENT}-01` }).done();
  await postModern(url, modern(echo(2, "")), { traceparent: `00-${TRACE}-${PARENT}-00` }).done();
  for (const name of ["fails", "breaks"]) await postModern(url, modern(callTool(3, name))).done();
  bridge.child.kill("SIGTERM");
  await until(() => lines.length === 3, "spans and metrics");

  const [first, fails, breaks, ...others] = spans();
  assert.deepEqual([hex(first.traceId), hex(first.parentSpanId), first.service, lines[1].team, others], [TRACE, PARENT, "team-bridge", "a b", []]);
  assert.equal((await child.call("echo")).params._meta.traceparent, `00-${TRACE}-${hex(first.spanId)}-01`);
  assert.deepEqual(attributesOf(first), { "mcp.method.name": "tools/call", "gen_ai.tool.name": "echo", "gen_ai.operation.name": "execute_tool", "network.transport": "tcp", "mcp_bridge.server": "default", "jsonrpc.request.id": "1" });
  assert.deepEqual([fails, breaks].map((span) => [attributesOf(span)["error.type"], span.status.code]), [["tool_error", "STATUS_CODE_ERROR"], ["-32603", "STATUS_CODE_ERROR"]]);
  const [metric] = lines.find((line) => line.resourceMetrics).resourceMetrics[0].scopeMetrics[0].metrics;
  assert.deepEqual([metric.name, metric.unit, metric.histogram.dataPoints.find((point) => attributesOf(point)["gen_ai.tool.name"] === "echo").count], ["mcp.server.operation.duration", "s", "2"]);
});

test("a collector that never answers holds up no call and no exit, and gets JSON if it is asked for", async (t) => {
  const bodies = [];
  const silent = createServer(async (request) => bodies.push(JSON.parse(Buffer.concat(await request.toArray()).toString()))).listen(0, "127.0.0.1");
  await once(silent, "listening");
  t.after(() => silent.close().closeAllConnections());
  const env = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `http://127.0.0.1:${silent.address().port}/own`, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json", OTEL_BSP_SCHEDULE_DELAY: "10", OTEL_EXPORTER_OTLP_TIMEOUT: "600000" };
  const { url, bridge } = await serve(t, ["--demo"], { env });
  const session = await Session.open(url);
  assert.match((await until(() => bodies[0], "an export")).resourceSpans[0].scopeSpans[0].spans[0].traceId, /^[0-9a-f]{32}$/);
  assert.equal(textOf(await session.ask(echo(1, "on"))), "on");
  bridge.child.kill("SIGTERM");
  assert.equal((await bridge.exited()).code, 0);
});

test("with no endpoint, or one that is for gRPC, a message passes as it is", async (t) => {
  for (const env of [{}, { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1", OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }]) {
    const { url, child } = await serveScripted(t, ["--metrics"], { env });
    await (await Session.open(url, { headers: { traceparent: `00-${TRACE}-${PARENT}-01` } })).ask(echo(1, ""));
    assert.deepEqual((await child.call("echo")).params, echo(1, "").params);
  }
});
