// The lines of docs/sandbox.md: real Node and Python servers under --sandbox, and the example wasm server, with the official clients.
import assert from "node:assert/strict";
import { realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { BRIDGE, serve } from "../support/bridge.ts";
import { grounds, python, site } from "../support/confined.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { built, SHARED_CACHE } from "../support/wasm.ts";
import { connectClient } from "./clients.ts";

const EVERYTHING = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"));
const MODULES = realpathSync(join(import.meta.dirname, "../node_modules"));
const NODE = ["--sandbox"];
const EXAMPLE = built("wasm-server");
const env = { ...SHARED_CACHE, SECRET: "secret-1" };

const ROUTES = {
  serve: async (t, flags, command) => ({ url: (await serve(t, [...flags, "--", ...command], { env })).url }),
  stdio: (t, flags, command) => ({ command: ["env", `MCP_BRIDGE_CACHE_DIR=${env.MCP_BRIDGE_CACHE_DIR}`, BRIDGE, "stdio", "--log-level", "error", ...flags, ...command] }),
};

for (const [verb, route] of Object.entries(ROUTES)) {
  test(`a Node server runs under ${verb} --sandbox, and reaches only the granted port`, async (t) => {
    const [open, closed] = [await site(t), await site(t)];
    const { call, sdk } = await connectClient(t, LEGACY, await route(t, [...NODE, "--allow-net", `:${open.port}`], [process.execPath, EVERYTHING]));
    assert.equal(await call("echo", { message: "hello" }), "Echo: hello");
    assert.deepEqual(Object.keys(JSON.parse(await call("get-env"))).filter((name) => !/^(LANG|LC_|TZ)/.test(name)).sort(), ["HOME", "PATH", "TMPDIR"]);
    const fetched = ({ port }) => sdk.callTool({ name: "gzip-file-as-resource", arguments: { data: `http://localhost:${port}/` } });
    assert.deepEqual([!!(await fetched(open)).isError, (await fetched(closed)).isError], [false, true]);
    assert.deepEqual([open.connections, closed.connections], [1, 0]);
  });

  test(`a Python server runs under ${verb} --sandbox, and reads only the granted folder`, async (t) => {
    const { granted, canary } = grounds(t);
    const command = [python(), join(import.meta.dirname, "servers/notes.py")];
    const { call } = await connectClient(t, MODERN, await route(t, ["--sandbox", "--allow-read", granted], command));
    assert.equal(await call("read_file", { path: `${granted}/note` }), "a note");
    assert.match(await call("read_file", { path: canary }), /No such file/);
  });

  test(`the example wasm server reads files under ${verb}`, async (t) => {
    const { granted, canary } = grounds(t);
    const { call, sdk } = await connectClient(t, verb === "serve" ? MODERN : LEGACY, await route(t, ["--allow-read", granted], [EXAMPLE]));
    assert.deepEqual((await sdk.listTools()).tools.map(({ name }) => name), ["read_file", "list_folder", "fetch"]);
    assert.equal(await call("list_folder", { path: granted }), "absolute\nnote\nrelative");
    assert.equal(await call("read_file", { path: `${granted}/note` }), "a note");
    for (const path of [canary, `${granted}/../canary`, `${granted}/relative`]) await assert.rejects(call("read_file", { path }), /--allow-read/);
  });
}

test("npx itself runs under --sandbox, where the bridge cannot stand in for it", async (t) => {
  const npx = [join(dirname(process.execPath), "npx"), "--offline", "mcp-server-everything"];
  const project = dirname(MODULES);
  const { call } = await connectClient(t, LEGACY, await ROUTES.serve(t, [...NODE, "--allow-read", project, "--cwd", project], npx));
  assert.equal(await call("echo", { message: "hello" }), "Echo: hello");
});

test("the example wasm server takes a relative path within a relative grant", async (t) => {
  const { url } = await serve(t, ["--allow-read", "granted", "--", EXAMPLE], { env, cwd: dirname(grounds(t).granted) });
  const { call } = await connectClient(t, LEGACY, { url });
  for (const path of ["granted/note", "./granted/note"]) assert.equal(await call("read_file", { path }), "a note");
});

test("the example wasm server fetches from a granted host and port, and from no other, even by a redirect", async (t) => {
  const closed = await site(t);
  const open = await site(t, (request, response) => {
    const location = { "/near": "/", "/far": closed.origin }[request.url];
    response.writeHead(location ? 302 : 200, location && { location }).end("a page");
  });
  const { url, bridge } = await serve(t, ["--allow-net", `127.0.0.1:${open.port}`, "--", EXAMPLE], { env });
  const { call } = await connectClient(t, LEGACY, { url });
  for (const url of [closed.origin, `${open.origin}/far`, `http://localhost:${open.port}`, `http://127.0.0.1:${open.port}@127.0.0.1:${closed.port}`]) {
    await assert.rejects(call("fetch", { url }), /--allow-net|cannot fetch/, url);
  }
  await bridge.logged(new RegExp(`127.0.0.1:${closed.port}.*--allow-net`));
  assert.equal(await call("fetch", { url: `${open.origin}/near` }), "a page");
  assert.equal(closed.connections, 0);
});

test("with no --allow-net, the example wasm server fetches nothing", async (t) => {
  const target = await site(t);
  const { call } = await connectClient(t, LEGACY, await ROUTES.serve(t, [], [EXAMPLE]));
  await assert.rejects(call("fetch", { url: target.origin }), /--allow-net/);
  assert.equal(target.connections, 0);
});
