// What the tests of confined servers share: a canary outside the grant, and loopback servers that count their visitors.
import { once } from "node:events";
import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Bridge, Options } from "./bridge.ts";
import { callTool, textOf, type Message } from "./messages.ts";
import { scratchDir, scratchFile, type Owner } from "./scratch.ts";
import { StdioClient } from "./stdio-client.ts";

export const CANARY = "the canary's song";

export interface Grounds {
  /** Holds `note`, and the links `relative` and `absolute`, which lead to the canary. */
  granted: string;
  /** The canary's path, in the folder above. */
  canary: string;
}

export function grounds(owner: Owner): Grounds {
  const root = realpathSync(scratchDir(owner));
  const [granted, canary] = [join(root, "granted"), join(root, "canary")];
  mkdirSync(granted);
  writeFileSync(canary, CANARY);
  writeFileSync(join(granted, "note"), "a note");
  symlinkSync("../canary", join(granted, "relative"));
  symlinkSync(canary, join(granted, "absolute"));
  return { granted, canary };
}

export interface Site {
  port: number;
  origin: string;
  connections: number;
}

export async function site(owner: Owner, listener: RequestListener = (_, response) => response.end("a page")): Promise<Site> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  owner.after(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const counted = { port, origin: `http://127.0.0.1:${port}`, connections: 0 };
  server.on("connection", () => counted.connections++);
  return counted;
}

let lastId = 0;

/** A call to a tool whose one argument is `text`. */
export const order = (name: string, text: string | number = ""): Message => callTool(++lastId, name, { text: String(text) });

/** Makes such calls, and gives the text of each answer. */
export function caller(client: { ask(message: Message): Promise<Message> }): (name: string, text?: string | number) => Promise<string> {
  return async (name, text) => textOf(await client.ask(order(name, text)));
}

/** The tests' Python, which is that of a virtual environment. */
export function python(): string {
  const python = process.env.MCP_BRIDGE_PYTHON;
  if (!python) throw new Error("set MCP_BRIDGE_PYTHON to an interpreter that has interop/requirements.txt installed");
  return python;
}

/** The command of a server whose tools try what a sandbox should refuse. */
export const probe = (): string[] => [python(), join(import.meta.dirname, "sandbox-probe.py")];

export interface Probed {
  bridge: Bridge;
  call: ReturnType<typeof caller>;
}

/** Runs the bridge on stdio, and greets its server. */
export async function greet(owner: Owner, args: string[], options?: Options): Promise<Probed> {
  const client = await new StdioClient(owner, args, options).handshake();
  return { bridge: client.bridge, call: caller(client) };
}

export const confine = (owner: Owner, flags: string[] = [], options?: Options): Promise<Probed> =>
  greet(owner, ["stdio", "--sandbox", ...flags, ...probe()], options);

const CALLS = { landlock_create_ruleset: 444, pidfd_getfd: 438, unshare: process.arch === "x64" ? 272 : 97 };

/** A launcher under which the kernel seems to lack a system call. */
export const without = (call: keyof typeof CALLS): string[] => [python(), join(import.meta.dirname, "without-call.py"), String(CALLS[call])];

/** A launcher under which these names, and no others, lead to loopback. No name server is asked. */
export function withNames(owner: Owner, ...names: string[]): string[] {
  const [hosts, sources] = [scratchFile(owner, `127.0.0.1 localhost ${names.join(" ")}\n`), scratchFile(owner, "hosts: files\n")];
  return ["unshare", "-Urm", "sh", "-c", 'mount --bind "$0" /etc/hosts && mount --bind "$1" /etc/nsswitch.conf && shift && exec "$@"', hosts, sources];
}
