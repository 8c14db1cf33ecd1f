// The least that a binary must do on any system. The release workflow runs this file alone, and `./x dist` under qemu.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { connectClient } from "../interop/clients.ts";
import { BRIDGE, serve } from "../support/bridge.ts";
import { MODERN } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";

const EVERYTHING = [process.execPath, fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"))];

for (const revision of ["2025-11-25", MODERN]) {
  test(`a ${revision} client reaches a real server through connect and serve, whose core is precompiled`, async (t) => {
    const cache = scratchDir(t);
    const { url } = await serve(t, ["--", ...EVERYTHING], { env: { ...process.env, MCP_BRIDGE_CACHE_DIR: cache } });
    const { call } = await connectClient(t, revision, { command: [BRIDGE, "connect", url] });
    assert.equal(await call("echo", { message: "Grüße" }), "Echo: Grüße");
    assert.ok(!existsSync(join(cache, "compiled")), "the core was compiled at the start");
  });
}
