// The servers that tests start, and the ways to reach one through the bridge.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { BRIDGE, serve } from "../support/bridge.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { scratchDir, type Owner } from "../support/scratch.ts";
import { until } from "../support/wait.ts";

/** The legacy revisions before the last. */
export const OLDER = ["2024-11-05", "2025-03-26", "2025-06-18"];

/** Where a client connects: a Streamable HTTP URL, an HTTP+SSE URL, or a command to spawn. */
export type Target = { url: string } | { sse: string } | { command: string[] };

/** The command of a fixture server that speaks one revision, or both eras. */
export function fixture(revision: string | "dual-era", ...flags: string[]): string[] {
  const [script, ...mode] = { [MODERN]: ["modern.ts"], "dual-era": ["modern.ts", "--dual-era"] }[revision] ?? ["legacy.ts", "--revision", revision];
  return [process.execPath, join(import.meta.dirname, "servers", script), ...mode, ...flags];
}

/** Starts a server that prints `port N`, and gives its origin. */
export async function startHttp(owner: Owner, [command, ...args]: string[]): Promise<string> {
  const child = spawn(command, args, { env: {} });
  owner.after(() => child.kill("SIGKILL"));
  let output = "";
  for (const pipe of [child.stdout, child.stderr]) pipe.on("data", (chunk) => (output += chunk));
  const [, port] = await until(() => /^port (\d+)\n/m.exec(output), () => `a port in:\n${output}`);
  return `http://127.0.0.1:${port}`;
}

export const connectTo = (url: string): Target => ({ command: [BRIDGE, "connect", url] });

/** The flags that merge `server`, under its own names, with a server of each era. */
export function merging(owner: Owner, server: string[]): string[] {
  const entry = ([command, ...args]: string[]) => ({ command, args });
  const mcpServers = { tested: { ...entry(server), prefix: "" }, legacy: entry(fixture(LEGACY)), modern: entry(fixture(MODERN)) };
  const file = join(scratchDir(owner), "list.json");
  writeFileSync(file, JSON.stringify({ mcpServers }));
  return ["--merge", "--servers", file];
}

/** Each verb, put before a fixture server. */
export const ROUTES: Record<string, (owner: Owner, server: string[]) => Promise<Target>> = {
  serve: async (owner, server) => ({ url: (await serve(owner, ["--", ...server])).url }),
  connect: async (owner, server) => connectTo(`${await startHttp(owner, [...server, "--http"])}/mcp`),
  "stdio --translate": async (_owner, server) => ({ command: [BRIDGE, "stdio", "--translate", ...server] }),
  "serve --merge": async (owner, server) => ({ url: (await serve(owner, merging(owner, server))).url }),
  "connect --merge": async (owner, server) => ({ command: [BRIDGE, "connect", ...merging(owner, server)] }),
};
