// Other people's tools, run in a bare environment so that the developer's accounts and clusters are out of their reach.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import type { Owner } from "../support/scratch.ts";
import { until } from "../support/wait.ts";

export const ROOT = join(import.meta.dirname, "../..");
const PATH = [join(ROOT, "tests/node_modules/.bin"), process.env.PATH].join(delimiter);
/** These programs are large, and CI starts them beside compilers. */
const SLOW_START_MS = 90_000;

export interface Place {
  cwd: string;
  env: Record<string, string>;
}

export interface Daemon {
  /** Polls `probe` until it gives a truthy value. Fails at once, with the program's output, if the program ends. */
  until<T>(probe: (output: string) => T | Promise<T>, awaited: string): Promise<NonNullable<T>>;
}

/** Gives the output. If the program fails, the error holds its stderr. */
export async function run([command, ...args]: string[], { cwd, env }: Place): Promise<{ stdout: string; stderr: string }> {
  return promisify(execFile)(command, args, { cwd, env: { PATH, ...env } });
}

/** The program gets `signal` when its owner ends. SIGTERM lets it end the processes that it has started. */
export async function start(owner: Owner, [command, ...args]: string[], { cwd, env }: Place, signal: NodeJS.Signals): Promise<Daemon> {
  const child = spawn(command, args, { cwd, env: { PATH, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  await once(child, "spawn");
  let [output, hasEnded] = ["", false];
  for (const pipe of [child.stdout, child.stderr]) pipe.on("data", (chunk) => (output += chunk));
  child.on("close", () => (hasEnded = true));
  owner.after(() => {
    child.kill(signal);
    return until(() => hasEnded, `${command} to end`);
  });
  return {
    until: (probe, awaited) =>
      until(async () => {
        if (hasEnded) throw new Error(`${command} has ended:\n${output.slice(-4000)}`);
        return (await probe(output)) || undefined;
      }, () => `${awaited}:\n${output.slice(-4000)}`, SLOW_START_MS),
  };
}
