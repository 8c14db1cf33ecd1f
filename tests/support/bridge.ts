// Starts the binary, and ends it with its owner.
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { scratchDir, type Owner } from "./scratch.ts";
import { until } from "./wait.ts";

const ROOT = resolve(import.meta.dirname, "../..");

/** The binary under test. */
export const BRIDGE = resolve(ROOT, process.env.MCP_BRIDGE_BIN ?? join(process.env.CARGO_TARGET_DIR ?? "target", "debug/mcp-bridge-host"));

export interface Options {
  /** Added to a bare environment, so that the developer's PORT or proxy cannot steer a test. */
  env?: Record<string, string>;
  cwd?: string;
  /** A command that runs the binary, such as `unshare`. */
  launcher?: string[];
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A running bridge. Under a stdio front, `child.stdin` and `child.stdout` carry the protocol. */
export class Bridge {
  readonly child: ChildProcessWithoutNullStreams;
  stderr = "";
  /** Set once the process has ended and its output has been read. */
  exit: Exit | undefined;

  constructor(owner: Owner, args: string[], { env, cwd, launcher = [] }: Options = {}) {
    if (!existsSync(BRIDGE)) throw new Error(`${BRIDGE} is missing: build it, or set MCP_BRIDGE_BIN`);
    const [command, ...rest] = [...launcher, BRIDGE, ...args];
    this.child = spawn(command, rest, { cwd, env: { PATH: process.env.PATH, HOME: scratchDir(owner), BROWSER: "none", ...env } });
    this.child.stderr.setEncoding("utf8").on("data", (text: string) => (this.stderr += text));
    // A bridge that refuses its command line closes stdin under our write; its exit tells the story.
    this.child.stdin.on("error", () => {});
    this.child.on("close", (code, signal) => (this.exit = { code, signal }));
    owner.after(() => this.#discard());
  }

  exited(expectedMs?: number): Promise<Exit> {
    return until(() => this.exit, () => `the bridge to exit; stderr:\n${this.stderr.slice(-2000)}`, expectedMs);
  }

  logged(pattern: RegExp): Promise<RegExpExecArray> {
    return until(() => pattern.exec(this.stderr), () => `${pattern} on stderr:\n${this.stderr.slice(-2000)}`);
  }

  // The bridge's watchdog ends its children. Our pipe ends are closed in case one lingers.
  #discard(): void {
    this.child.kill("SIGKILL");
    for (const pipe of this.child.stdio) pipe?.destroy();
  }
}

/** A bridge with an HTTP front. */
export interface Served {
  bridge: Bridge;
  port: number;
  /** Such as `http://127.0.0.1:4000`. */
  origin: string;
  /** The MCP endpoint at its default path. */
  url: string;
}

/** Runs `VERB --port 0 REST…` and waits until it listens. */
export async function listen(owner: Owner, [verb, ...rest]: string[], options?: Options): Promise<Served> {
  const portFile = join(scratchDir(owner), "port");
  const bridge = new Bridge(owner, [verb, "--port", "0", "--port-file", portFile, ...rest], options);
  await until(() => bridge.exit ?? existsSync(portFile), () => `a port; stderr:\n${bridge.stderr}`);
  if (!existsSync(portFile)) throw new Error(`the bridge exited before it listened:\n${bridge.stderr}`);
  const port = Number(readFileSync(portFile, "utf8"));
  const origin = `${rest.includes("--tls-cert") ? "https" : "http"}://127.0.0.1:${port}`;
  return { bridge, port, origin, url: `${origin}/mcp` };
}

/** Runs `serve ARGS…` on a free port. */
export function serve(owner: Owner, args: string[], options?: Options): Promise<Served> {
  return listen(owner, ["serve", ...args], options);
}

/** Runs the bridge to its end, with `input` on stdin. */
export async function runToEnd(
  owner: Owner,
  args: string[],
  { input, expectedMs, ...options }: Options & { input?: string | Uint8Array; expectedMs?: number } = {},
): Promise<Exit & { stdout: string; stderr: string }> {
  const bridge = new Bridge(owner, args, options);
  let stdout = "";
  bridge.child.stdout.setEncoding("utf8").on("data", (text: string) => (stdout += text));
  bridge.child.stdin.end(input);
  return { ...(await bridge.exited(expectedMs)), stdout, stderr: bridge.stderr };
}
