// The official filesystem, memory, git and fetch servers, fetched by npx and uvx under --sandbox, with the official client.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { grounds, python, site } from "../support/confined.ts";
import { LEGACY } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";
import { connectClient } from "./clients.ts";

const UVX = join(dirname(python()), "uvx");
const FETCH_GUARD_MS = 300_000;

/** Has `doctor` fetch the package from this machine's registry, and then starts it where no registry can be reached. */
async function launch(t, flags, command) {
  const env = { ...process.env, HOME: homedir(), MCP_BRIDGE_CACHE_DIR: scratchDir(t) };
  const args = ["--sandbox", ...flags, "--", ...command];
  const { code, stdout } = await runToEnd(t, ["doctor", "--timeout", "60", ...args], { env, expectedMs: FETCH_GUARD_MS });
  assert.equal(code, 0, stdout);
  const proxy = await site(t);
  const { url, bridge } = await serve(t, args, { env: { ...env, HTTPS_PROXY: proxy.origin } });
  const { call } = await connectClient(t, LEGACY, { url });
  assert.equal(proxy.connections, 0);
  return { call, bridge };
}

test("the filesystem server reads its grant, and nothing beyond it that it would allow itself", async (t) => {
  const { granted, canary } = grounds(t);
  const { call } = await launch(t, ["--allow-read", granted], ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", dirname(canary)]);
  assert.equal(await call("read_text_file", { path: `${granted}/note` }), "a note");
  await assert.rejects(call("read_text_file", { path: canary }), /ENOENT|EACCES/);
  await assert.rejects(call("write_file", { path: `${granted}/note`, content: "" }), /EROFS/);
});

test("the memory server keeps its graph in a granted folder", async (t) => {
  const file = join(scratchDir(t), "memory.jsonl");
  const { call } = await launch(t, ["--allow-write", dirname(file), "--env", `MEMORY_FILE_PATH=${file}`], ["npx", "-y", "@modelcontextprotocol/server-memory@2026.8.31"]);
  await call("create_entities", { entities: [{ name: "bridge", entityType: "program", observations: [] }] });
  assert.match(readFileSync(file, "utf8"), /"bridge"/);
});

test("the git server works in a granted repository", async (t) => {
  const { granted: repo_path } = grounds(t);
  execFileSync("git", ["init", "--quiet", repo_path]);
  const { call } = await launch(t, ["--allow-write", repo_path], [UVX, "mcp-server-git@2026.10.19", "--repository", repo_path]);
  await call("git_add", { repo_path, files: ["note"] });
  assert.match(await call("git_status", { repo_path }), /new file: +note/);
});

test("the fetch server reaches a granted host, and no other", async (t) => {
  const [open, closed] = [await site(t), await site(t)];
  const { call, bridge } = await launch(t, ["--allow-net", `localhost:${open.port}`], [UVX, "mcp-server-fetch@2026.10.24", "--allow-private-ips"]);
  assert.match(await call("fetch", { url: `http://localhost:${open.port}/`, raw: true }), /a page/);
  await assert.rejects(call("fetch", { url: `${closed.origin}/`, raw: true }), /403/);
  await bridge.logged(new RegExp(`--allow-net 127.0.0.1:${closed.port}`));
  assert.equal(closed.connections, 0);
});
