// What can still be checked of a command that a test cannot run.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { read, ROOT } from "./markdown.ts";
import type { Terminal } from "./terminal.ts";

const SCRIPTS = Object.keys(JSON.parse(read("tests/package.json")).scripts);

const output = (program: string, ...args: string[]): string => execFileSync(program, args, { cwd: ROOT, encoding: "utf8" });
const recipes = (): string[] => output("just", "--summary").trim().split(" ");
const crates = (): string[] => output("git", "grep", "-h", "^name = ", "*Cargo.toml").match(/(?<=")[\w-]+/g) ?? [];
const isInRepository = (path: string): boolean => [path, `tests/${path}`].some((each) => existsSync(join(ROOT, each)));

/** What a command may name, where it does so, and whether that exists. */
const NAMES: [string, RegExp, (name: string) => boolean][] = [
  ["recipe", /(?<=\.\/x (tools )?)(?!tools )[\w-]+/g, (name) => recipes().includes(name)],
  ["suite", /(?<=\.\/x test(-release)?( [\w-]+)* )[\w-]+/g, (name) => name === "rust" || SCRIPTS.includes(name)],
  ["npm script", /(?<=npm .*run )[\w-]+/g, (name) => SCRIPTS.includes(name)],
  ["crate", /(?<=cargo .*(-p|--package) )[\w-]+/g, (name) => crates().includes(name)],
  ["file", /(?<=\s|\$PWD\/)(docs|e2e|examples|interop|packaging|tests|wit)\/[\w./-]+/g, isInRepository],
];

export async function checkSkipped(command: string, terminal: Terminal): Promise<void> {
  for (const [kind, pattern, exists] of NAMES) {
    for (const name of command.match(pattern) ?? []) assert.ok(exists(name), `there is no ${kind} ${name}`);
  }
  // The bridge reads its flags in order, so it shows its help only if all those before are good.
  const args = /(?:^|[\s/])mcp-bridge-host(?:[@:]\S+)? ([a-z-].*?)(?: -- .*|\s+#.*)?$/s.exec(command)?.[1];
  if (args) await terminal.run(`mcp-bridge-host ${args} --help`);
}
