// Runs one suite, with its output shown as it comes.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { emptyOutcome, fromCargo, withExit, type Outcome } from "./outcome.ts";

export const NODE_TEST = "node --test ";

export interface Place {
  cwd: string;
  show: (output: string) => void;
}

export async function shell(command: string, { cwd, show }: Place): Promise<boolean> {
  const child = spawn(command, { shell: true, cwd, stdio: ["ignore", "pipe", "inherit"] });
  child.stdout.setEncoding("utf8").on("data", show);
  const [code] = (await once(child, "close")) as [number | null];
  return code === 0;
}

export async function runCargoSuite(command: string, { cwd, show }: Place): Promise<Outcome> {
  let output = "";
  const succeeded = await shell(command, { cwd, show: (text) => ((output += text), show(text)) });
  return withExit(fromCargo(output), succeeded);
}

/** `command` begins with NODE_TEST. */
export async function runNodeSuite(command: string, place: Place): Promise<Outcome> {
  const folder = mkdtempSync(join(tmpdir(), "mcp-bridge-"));
  const file = join(folder, "outcome.json");
  const quoted = (word: string): string => `'${word.replaceAll("'", String.raw`'\''`)}'`;
  const reporters = [["spec", "stdout"], [import.meta.resolve("./reporter.ts"), file]];
  const flags = reporters.map(([name, destination]) => `--test-reporter=${quoted(name)} --test-reporter-destination=${quoted(destination)} `);
  try {
    const succeeded = await shell(NODE_TEST + flags.join("") + command.slice(NODE_TEST.length), place);
    const report = existsSync(file) && readFileSync(file, "utf8");
    return withExit(report ? (JSON.parse(report) as Outcome) : emptyOutcome(), succeeded);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
