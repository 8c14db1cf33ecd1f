// The exported component, on each runtime that serves it, configured by variables alone.
import { execFileSync, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { connect, createServer, type AddressInfo } from "node:net";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { BRIDGE } from "./bridge.ts";
import { scratchDir, type Owner } from "./scratch.ts";
import { until } from "./wait.ts";
import { SHARED_CACHE } from "./wasm.ts";

export type Variables = Record<string, string>;

export interface Running {
  child: ChildProcess;
  port: number;
  origin: string;
  url: string;
  log(): string;
}

export const SECRET = "a sealing key of 32 characters or more";
export const EXAMPLES = join(import.meta.dirname, "../../examples");
const WORKER = join(EXAMPLES, "edge/workerd");
const PATH = [join(import.meta.dirname, "../node_modules/.bin"), process.env.PATH, "/usr/sbin"].join(delimiter);
const WASMTIME_SERVE = ["serve", "-S", "cli", "--max-instance-reuse-count", "128", "--addr"];
const WASMTIME_HOME = { HOME: SHARED_CACHE.MCP_BRIDGE_CACHE_DIR };

/** Also the runtimes' home. */
export const BUILD = scratchDir({ after });
export const COMPONENT = join(BUILD, "bridge.wasm");
execFileSync(BRIDGE, ["export", COMPONENT]);

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Starts a program, and waits until it listens on `port`. */
export async function startOn(owner: Owner, port: number, [command, ...args]: string[], env: Variables = {}): Promise<Running> {
  const child = spawn(command, args, { env: { PATH, HOME: BUILD, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  owner.after(() => child.kill("SIGKILL"));
  let output = "";
  for (const pipe of [child.stdout, child.stderr]) pipe.on("data", (chunk) => (output += chunk));
  await once(child, "spawn");
  await until(() => {
    if (child.exitCode !== null) throw new Error(`${command} exited with ${child.exitCode}: ${output}`);
    const socket = connect(port, "127.0.0.1");
    return once(socket, "connect").then(() => socket.destroy(), () => undefined);
  }, () => `${command} to listen: ${output}`);
  const origin = `http://127.0.0.1:${port}`;
  return { child, port, origin, url: `${origin}/mcp`, log: () => output };
}

export const RUNTIMES: Record<"wasmtime" | "workerd" | "host", (owner: Owner, variables: Variables) => Promise<Running>> = {
  async wasmtime(owner, variables) {
    await (compiled ??= compileForWasmtime());
    const port = await freePort();
    const passed = Object.keys(variables).flatMap((name) => ["--env", name]);
    return startOn(owner, port, ["wasmtime", ...WASMTIME_SERVE, `127.0.0.1:${port}`, ...passed, COMPONENT], { ...variables, ...WASMTIME_HOME });
  },

  async workerd(owner, variables) {
    buildWorker();
    const port = await freePort();
    const config = join(BUILD, `${port}.capnp`);
    writeFileSync(config, workerdConfig(port, Object.keys(variables)));
    return startOn(owner, port, ["workerd", "serve", config], variables);
  },

  async host(owner, variables) {
    const port = await freePort();
    return startOn(owner, port, [BRIDGE, "run", COMPONENT, "edge", "--port", String(port)], { ...SHARED_CACHE, ...variables });
  },
};

let compiled: Promise<void> | undefined;

/** Fills wasmtime's cache. An unoptimized wasmtime takes longer over that than a test waits for a start. */
async function compileForWasmtime(): Promise<void> {
  const child = spawn("wasmtime", [...WASMTIME_SERVE, "127.0.0.1:0", COMPONENT], { env: { PATH, ...WASMTIME_HOME }, stdio: ["ignore", "ignore", "pipe"] });
  await once(child, "spawn");
  // Its first words say that it serves, or why it does not. A test's own start reports the latter.
  await once(child.stderr, "readable");
  child.kill("SIGKILL");
  child.stderr.destroy();
}

let isWorkerBuilt = false;

export function buildWorker(): void {
  if (isWorkerBuilt) return;
  execFileSync(join(WORKER, "build.sh"), [COMPONENT, BUILD], { env: { PATH } });
  writeFileSync(join(BUILD, "worker.js"), stripTypeScriptTypes(readFileSync(join(WORKER, "worker.ts"), "utf8")));
  isWorkerBuilt = true;
}

/** What wrangler would make of the example's configuration. */
function workerdConfig(port: number, variables: string[]): string {
  const wrangler = JSON.parse(readFileSync(join(WORKER, "wrangler.json"), "utf8"));
  const wasm = ["", "2", "3"].map((suffix) => `core/bridge.core${suffix}.wasm`);
  const modules = [...["worker.js", "core/bridge.js"].map((name) => [name, "esModule"]), ...wasm.map((name) => [name, "wasm"])];
  return `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "main")],
      services = [
        (name = "internet", network = (allow = ["local"])),
        (name = "main", worker = (
          modules = [${modules.map(([name, kind]) => `(name = "${name}", ${kind} = embed "${name}")`)}],
          bindings = [${variables.map((name) => `(name = "${name}", fromEnvironment = "${name}")`)}],
          compatibilityDate = "${wrangler.compatibility_date}",
          compatibilityFlags = ${JSON.stringify(wrangler.compatibility_flags)},
        )),
      ],
    );`;
}
