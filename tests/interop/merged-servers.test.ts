// Published servers behind one merger, with the official clients.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { BRIDGE, serve } from "../support/bridge.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { until } from "../support/wait.ts";
import { connectClient } from "./clients.ts";
import { REAL_SERVERS } from "./real-servers.ts";

const { files, everything } = REAL_SERVERS;
const merging = (home) => ["--merge", "--servers", home.path("list.json")];

for (const [route, reach] of Object.entries({
  connect: (_t, home) => ({ command: [BRIDGE, "connect", "--log-level", "error", ...merging(home)] }),
  "serve --isolate session": async (t, home) => ({ url: (await serve(t, ["--isolate", "session", ...merging(home)])).url }),
})) {
  test(`under ${route}, the filesystem server takes its folder from the client's roots`, async (t) => {
    const home = new Home(t, { "list.json": { mcpServers: { files, everything } }, "notes/one": "a note" });
    const { call } = await connectClient(t, LEGACY, await reach(t, home), { root: pathToFileURL(home.path("notes")).href });
    await until(async () => (await call("files__list_allowed_directories")).includes(home.path("notes")), "the root to count");
    assert.equal(await call("files__read_text_file", { path: home.path("notes/one") }), "a note");
  });
}

test("under --lazy, the filesystem server has its roots for the very call that wakes it", async (t) => {
  const home = new Home(t, { "list.json": { mcpServers: { files } }, "notes/one": "a note" });
  const start = (...flags) => connectClient(t, LEGACY, { command: ["env", `HOME=${home.root}`, BRIDGE, "connect", "--log-level", "error", ...flags, ...merging(home)] }, { root: pathToFileURL(home.path("notes")).href });
  await (await start("--lazy")).sdk.listTools();
  await until(() => readdirSync(home.root, { recursive: true }).some((path) => /catalogs.*\.json$/.test(path)), "a catalog");
  assert.equal(await (await start("--lazy")).call("files__read_text_file", { path: home.path("notes/one") }), "a note");
});

test("where the filesystem server is shared, the log says why it has no roots, and what to set", async (t) => {
  const { bridge } = await serve(t, merging(new Home(t, { "list.json": { mcpServers: { files } } })));
  await bridge.logged(/shared, so they cannot take their folders from one client's roots.*--isolate session/);
});

for (const revision of [LEGACY, MODERN]) {
  test(`a ${revision} client can read what a merged server links to`, async (t) => {
    const { url } = await serve(t, merging(new Home(t, { "list.json": { mcpServers: { one: everything, two: everything } } })));
    const { sdk, call } = await connectClient(t, revision, { url });
    const { uri } = (await sdk.callTool({ name: "two__get-resource-links", arguments: { count: 1 } })).content.find(({ type }) => type === "resource_link");
    assert.match(uri, /^merged:\/\/two\/demo:/);
    assert.equal((await sdk.readResource({ uri })).contents[0].uri, uri);
    assert.match(await call("one__trigger-sampling-request", { prompt: "tides" }), /client on .*tides/);
  });
}

test("search_tools has a fitting tool among its first five for three quarters of the queries", async (t) => {
  const { tuning, heldOut } = JSON.parse(readFileSync(new URL("search-queries.json", import.meta.url), "utf8"));
  const { url, bridge } = await serve(t, ["--search", ...merging(new Home(t, { "list.json": { mcpServers: REAL_SERVERS } }))]);
  await bridge.logged(new RegExp(`(the server is ready[^]*){${Object.keys(REAL_SERVERS).length}}`));
  const { sdk } = await connectClient(t, LEGACY, { url });
  await sdk.listTools();
  for (const [set, queries] of Object.entries({ tuning, heldOut })) {
    let found = 0;
    for (const [query, ...fitting] of queries) {
      const { structuredContent } = await sdk.callTool({ name: "search_tools", arguments: { query } });
      found += Number(structuredContent.tools.some(({ name }) => fitting.includes(name)));
    }
    t.diagnostic(`found ${found} of ${queries.length} in ${set}`);
    assert.ok(found >= 0.75 * queries.length, `${found} in ${set}`);
  }
});
