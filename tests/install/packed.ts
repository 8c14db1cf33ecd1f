// The packages of the binary under test, and a check of whatever was installed from one.
import assert from "node:assert/strict";
import { execFileSync, type ExecFileSyncOptions } from "node:child_process";
import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { connectClient } from "../interop/clients.ts";
import { BRIDGE } from "../support/bridge.ts";
import { MODERN } from "../support/messages.ts";
import { scratchDir, scratchFile, type Owner } from "../support/scratch.ts";

export const ROOT = resolve(import.meta.dirname, "../..");
export const EVERYTHING = [process.execPath, fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"))];
export const PYTHON = process.env.MCP_BRIDGE_PYTHON ?? "python3";
export const run = (command: string, args: string[], options?: ExecFileSyncOptions): string => execFileSync(command, args, { ...options, encoding: "utf8" });
export const NATIVE = run("rustc", ["--print", "host-tuple"]).trim();

// The other platforms have files that are no programs, so a wrong choice among the packages fails.
export const dist = scratchDir({ after });
const others = ["aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc"].filter((target) => target !== NATIVE);
run(PYTHON, ["-B", join(ROOT, "packaging/pack.py"), dist, `${NATIVE}=${BRIDGE}`, ...others.map((target) => `${target}=${scratchFile({ after }, "no program")}`)]);
export const packed = (pattern: RegExp): string => join(dist, readdirSync(dist).find((name) => pattern.test(name)) ?? assert.fail(`no package is ${pattern}`));

/** It joins the official client to a real server. */
export async function assertBridges(owner: Owner, command: string[], args: string[] = ["stdio", "--translate", ...EVERYTHING]): Promise<unknown> {
  const { call, sdk } = await connectClient(owner, MODERN, { command: [...command, ...args] });
  assert.equal(await call("echo", { message: "hello" }), "Echo: hello");
  return sdk.transport;
}
