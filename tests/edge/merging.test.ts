// A list of URLs behind one edge, on each runtime, with the official clients and servers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connectClient } from "../interop/clients.ts";
import { fixture, startHttp } from "../interop/routes.ts";
import { serve } from "../support/bridge.ts";
import { freePort, RUNTIMES, SECRET } from "../support/edge.ts";
import { postModern } from "../support/http-client.ts";
import { LEGACY, MODERN, modern, request } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { until } from "../support/wait.ts";

const KEY = "the-key-of-one-server";

/** Our host reads a file, and the other runtimes a variable. */
function start(t, runtime, servers, variables = {}) {
  const list = JSON.stringify({ mcpServers: servers });
  const source = runtime === "host" ? { MCP_BRIDGE_MERGE: "true", MCP_BRIDGE_SERVERS: new Home(t, { list }).path("list") } : { TARGET_SERVERS: list };
  return RUNTIMES[runtime](t, { ...source, MCP_BRIDGE_SECRET: SECRET, MCP_BRIDGE_NO_AUTH: "true", ...variables });
}

const remote = async (t, revision) => ({ url: `${await startHttp(t, fixture(revision, "--http"))}/mcp` });

for (const runtime of Object.keys(RUNTIMES)) {
  test(`on ${runtime}, servers of both eras are merged, each with its own headers and filter, beside one that is down`, async (t) => {
    const guarded = { url: (await serve(t, ["--demo", "--api-key", KEY])).url, headers: { "X-API-Key": KEY }, prefix: "demo", denyTools: ["countdown"] };
    const down = { url: `http://127.0.0.1:${await freePort()}/mcp` };
    const { url } = await start(t, runtime, { old: await remote(t, LEGACY), down, new: await remote(t, MODERN), guarded, keyless: { url: guarded.url } });
    for (const revision of [LEGACY, MODERN]) {
      const { sdk, call } = await connectClient(t, revision, { url });
      const names = (await sdk.listTools()).tools.map(({ name }) => name);
      assert.deepEqual(names.filter((name) => /echo|countdown/.test(name)), ["old__echo", "new__echo", "demo__echo"]);
      for (const name of ["old", "new", "demo"]) assert.equal(await call(`${name}__echo`, { text: name }), name);
      await assert.rejects(call("demo__countdown"));
      await assert.rejects(call("down__echo"), /down: /);
      await assert.rejects(call("keyless__echo", { text: "" }), /keyless: /);
      assert.deepEqual((await sdk.readResource({ uri: "merged://old/note://two" })).contents, [{ uri: "merged://old/note://two", text: "second" }]);
      const steps = [];
      const work = call("new__work", {}, { onprogress: ({ progress }) => steps.push(progress) });
      await Promise.race([work, until(() => steps.length === 3, "progress while the call runs")]);
      await call("new__release");
      assert.equal(await work, "done");
    }
  });

  test(`on ${runtime}, a tool is found and run under the edge's policy`, async (t) => {
    const { url } = await start(t, runtime, { one: await remote(t, MODERN) }, { MCP_BRIDGE_SEARCH: "true", MCP_BRIDGE_DENY_TOOL: "counts" });
    const { sdk, call } = await connectClient(t, MODERN, { url });
    const { structuredContent } = await sdk.callTool({ name: "search_tools", arguments: { query: "echo counts" } });
    assert.deepEqual(structuredContent.tools.map(({ name }) => name), ["one__echo"]);
    assert.equal(await call("call_tool", { name: "one__echo", arguments: { text: "found" } }), "found");
    await assert.rejects(call("call_tool", { name: "one__counts" }));
  });
}

test("a misspelt key in TARGET_SERVERS is an error, which repeats no value", async (t) => {
  const { url } = await start(t, "wasmtime", { one: { url: "http://127.0.0.1:1/secret-1", denyTool: ["erase"] } });
  const { status, body } = await postModern(url, modern(request(1, "tools/list"))).done();
  assert.equal(status, 500);
  assert.match(body, /TARGET_SERVERS.*server 1: its keys may be/);
  assert.doesNotMatch(body, /secret-1/);
});
