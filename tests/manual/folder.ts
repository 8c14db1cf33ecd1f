// The folder in which a page's commands run, which is also HOME, and the only programs that they can find.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { BRIDGE } from "../support/bridge.ts";
import { python } from "../support/confined.ts";
import { initialize } from "../support/messages.ts";
import type { Owner } from "../support/scratch.ts";
import { DEMO, Home } from "../support/server-lists.ts";
import { SHARED_CACHE } from "../support/wasm.ts";
import { ROOT } from "./markdown.ts";

export type Variables = Record<string, string | undefined>;

/** No compiler, package manager or sudo: a command that needs one must fail until it is listed as skipped. */
const PROGRAMS = ["bash", "sh", "env", "cat", "cp", "cut", "mkdir", "curl", "openssl", "sha256sum", "node", "wasmtime"];
const MODULES = join(ROOT, "tests/node_modules");
const script = (body: string): string => `#!/bin/sh\n${body}\n`;
const DEMO_SERVER = script("exec mcp-bridge-host demo-server");

const SCRIPTS = {
  "bin/python": script(`exec "${python()}" "$@"`),
  // npm's own, which is in npm/, takes a second to start.
  "bin/npx": script(`[ "$1" != -y ] || shift\npackage=$1\nshift\nexec node "${MODULES}/$package/dist/index.js" "$@"`),
  // The tests install none of the servers that the manual gives to uvx and tsx.
  "bin/uvx": DEMO_SERVER,
  "bin/tsx": DEMO_SERVER,
  server: DEMO_SERVER,
  "my-client": script(`echo '${JSON.stringify(initialize())}'\nread -r answer\ncase $answer in *'"result"'*) ;; *) exit 1 ;; esac`),
};

const LIST = { mcpServers: { demo: DEMO, remote: { url: "https://example.com/mcp" } } };

/** What the manual takes a reader to have. */
const FILES = {
  "server.js": `import("@modelcontextprotocol/server-memory/dist/index.js");`,
  "package.json": {},
  "notes/todo.txt": "",
  "team.json": LIST,
  ".cursor/mcp.json": LIST,
  ".claude.json": LIST,
  // Otherwise curl exits with 0 at any HTTP status.
  ".curlrc": "silent\nshow-error\nfail-with-body\n",
};

export function makeFolder(owner: Owner): { home: Home; env: Variables } {
  const home = new Home(owner, { ...SCRIPTS, ...FILES });
  for (const name of Object.keys(SCRIPTS)) chmodSync(home.path(name), 0o755);
  const links = { "bin/mcp-bridge-host": BRIDGE, "npm/npx": locate("npx"), node_modules: MODULES, ".venv": dirname(dirname(python())) };
  mkdirSync(home.path("npm"));
  for (const [name, target] of Object.entries(links)) symlinkSync(target, home.path(name));
  for (const name of PROGRAMS) symlinkSync(locate(name), home.path(`bin/${name}`));
  const examples = execFileSync("git", ["ls-files", "-z", "examples"], { cwd: ROOT, encoding: "utf8" }).split("\0");
  for (const file of examples) if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), home.path(file));
  return { home, env: { ...SHARED_CACHE, PATH: home.path("bin"), HOME: home.root, PWD: home.root, BROWSER: "none", SSL_CERT_FILE: process.env.NODE_EXTRA_CA_CERTS } };
}

function locate(program: string): string {
  const path = process.env.PATH?.split(delimiter).map((folder) => join(folder, program)).find(existsSync);
  if (!path) throw new Error(`${program} is not on PATH: run ./x tools test`);
  return path;
}
