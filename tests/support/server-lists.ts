// Editors' files in a folder of their own, which is also the user's home.
import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BRIDGE, runToEnd, type Options } from "./bridge.ts";
import { scratchDir, type Owner } from "./scratch.ts";

/** A server with the tools `echo` and `countdown`. */
export const DEMO = { command: BRIDGE, args: ["demo-server"] };

/** Text, bytes, or a value to be written as JSON, by its path. */
export type Files = Record<string, unknown>;

export interface Row {
  name: string;
  state: string;
  tools: number | null;
  cause: string | null;
}

export class Home {
  readonly root: string;
  readonly #owner: Owner;

  constructor(owner: Owner, files: Files = {}) {
    this.#owner = owner;
    this.root = realpathSync(scratchDir(owner));
    this.write(files);
  }

  write(files: Files): this {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(this.path(path)), { recursive: true });
      writeFileSync(this.path(path), typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content, null, 2));
    }
    return this;
  }

  path(name: string): string {
    return join(this.root, name);
  }

  /** For a bridge that starts in the folder `from`. */
  options(env: Record<string, string> = {}, from = "."): Options {
    return { cwd: this.path(from), env: { HOME: this.root, ...env } };
  }

  /** What `doctor` finds of each server in `file`, by name. */
  async examine(file: string, options: Options = this.options()): Promise<Record<string, Row>> {
    const { stdout, stderr } = await runToEnd(this.#owner, ["doctor", "--json", "--servers", this.path(file)], options);
    if (!stdout) throw new Error(stderr);
    return Object.fromEntries((JSON.parse(stdout) as { servers: Row[] }).servers.map((row) => [row.name, row]));
  }
}
