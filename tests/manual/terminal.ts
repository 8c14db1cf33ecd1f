// Runs commands as a reader would type them, and fails unless each does its job.
import assert from "node:assert/strict";
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { post } from "../support/http-client.ts";
import { readLines } from "../support/inbox.ts";
import { encodeLine, initialize } from "../support/messages.ts";
import { until } from "../support/wait.ts";
import type { Variables } from "./folder.ts";
import { logIn } from "./hosts.ts";

const SERVES = /\b(mcp-bridge-host( run .*?)?|wasmtime) (serve\b|edge\b|connect .*--port )/;
const ON_STDIO = /^(\w+=\S+ )*mcp-bridge-host (connect|stdio|demo-server|run)\b/;
/** A here-document or a client's program takes the test's place as the client. */
const HAS_CLIENT = /<<|\bconnect .* -- /;
const LISTENING = /(?:listening on|Serving HTTP on) (https?:[^\s,]+)/g;
/** The first start of a wasm file compiles it. */
const COMPILING_MS = 300_000;

interface Job {
  child: ChildProcessWithoutNullStreams;
  /** Both streams, in whole lines. */
  output: string;
  code?: number | null;
}

export class Terminal {
  /** With PWD. A command's `export` and `cd` change them. */
  env: Variables = {};
  /** All that has been printed. */
  transcript = "";
  readonly #stateFile: string;
  readonly #servers = new Map<string, Job>();

  constructor(stateFile: string) {
    this.#stateFile = stateFile;
  }

  /** A server is left running, as if in another window, until a later command needs its port. */
  async run(command: string, { exit = 0, shown = [] }: { exit?: number; shown?: string[] } = {}): Promise<void> {
    const serves = !exit && SERVES.test(command) && !command.includes("--help");
    const port = /(?:--port |--addr \S+:)(\d+)/.exec(command)?.[1] ?? "8000";
    if (serves) await this.#stopServer(port);
    const job = this.#start(command);
    try {
      if (serves) await this.#greetServer(command, job, port);
      else await this.#finish(command, job, exit);
      for (const line of shown) await waitFor(job, `the line: ${line}`, () => pattern(line).test(job.output));
      if (!exit) assert.doesNotMatch(job.output, /mcp-bridge: (\[.*\] )?error:/);
    } catch (error) {
      throw new Error(`${(error as Error).message}\nIt printed:\n${job.output}`);
    }
  }

  #start(command: string): Job {
    const script = `set -a -o pipefail; trap 'env -0 > "$0"' EXIT\n${command}`;
    const job: Job = { child: spawn("bash", ["--norc", "-c", script, this.#stateFile], { cwd: this.env.PWD, env: this.env, detached: true }), output: "" };
    job.child.on("close", (code) => (job.code = code)).stdin.on("error", () => {});
    for (const stream of [job.child.stdout, job.child.stderr]) {
      readLines(stream, (line) => {
        job.output += `${line}\n`;
        this.transcript += `${line}\n`;
        const page = /to log in to \S+, open (\S+)$/.exec(line)?.[1];
        if (page) void logIn(page, this.#key());
      });
    }
    return job;
  }

  async #finish(command: string, job: Job, exit: number): Promise<void> {
    if (!exit && ON_STDIO.test(command) && !HAS_CLIENT.test(command) && !command.includes("--help")) {
      job.child.stdin.write(encodeLine(initialize()));
      const [answer] = await waitFor(job, "an answer to initialize", () => /^\{.*"id": ?"init".*/m.exec(job.output), command);
      assert.ok(JSON.parse(answer).result, "initialize failed");
    }
    job.child.stdin.end();
    await waitFor(job, "its exit", () => job.code !== undefined, command);
    assert.equal(job.code, exit, `it exited with ${job.code}, not ${exit}`);
    const variables = readFileSync(this.#stateFile, "utf8").split("\0").filter(Boolean);
    this.env = Object.fromEntries(variables.map((pair) => pair.split(/=(.*)/s)));
  }

  async #greetServer(command: string, job: Job, port: string): Promise<void> {
    this.#servers.set(port, job);
    const urls = (): string[] => [...job.output.matchAll(LISTENING)].map(([, url]) => url.replace(/\/$/, "/mcp"));
    await waitFor(job, "a port", () => urls().length, command);
    // More URLs may be printed meanwhile.
    for (let index = 0; index < urls().length; index++) {
      const ca = command.includes("--tls-cert") ? readFileSync(join(this.env.PWD ?? "", "cert.pem")) : undefined;
      const reply = await post(urls()[index], initialize(), { authorization: `Bearer ${this.#key()}` }, { ca }).done();
      // The test has no token of an issuer's, so there the right answer says where to get one.
      if (/--(oauth|login)-issuer/.test(command)) assert.match(reply.headers["www-authenticate"] ?? "", /resource_metadata/);
      else assert.ok(reply.all.at(-1)?.result, `${urls()[index]} answered initialize with ${reply.status} ${reply.body}`);
    }
  }

  async #stopServer(port: string): Promise<void> {
    const job = this.#servers.get(port);
    if (!job?.child.pid || job.code !== undefined) return;
    process.kill(-job.child.pid, "SIGTERM");
    await until(() => job.code !== undefined, `the server on port ${port} to stop`);
  }

  /** The manual writes `KEY` for any key. */
  #key(): string {
    return this.env.MCP_BRIDGE_API_KEY ?? /mcpb_[\w-]+/.exec(this.transcript)?.[0] ?? "KEY";
  }
}

/** Gives up as soon as the job has ended. */
function waitFor<T>(job: Job, awaited: string, probe: () => T | null, command = ""): Promise<T> {
  const found = (): T | null => probe() || (job.code === undefined ? null : assert.fail(`it exited with ${job.code} before ${awaited}`));
  return until(found, awaited, command.includes(".wasm") ? COMPILING_MS : 0);
}

/** Times and padding differ from run to run, and a log line that goes to a pipe begins with the date. */
function pattern(line: string): RegExp {
  const escaped = line.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const loose = escaped.replace(/^\d+\\\.\d+|\d+\\\.\d+(?= ?ms)/g, "[\\d.]+").replace(/ +/g, " +").replaceAll("…", ".*");
  return new RegExp(`^(\\S+Z)? *${loose} *$`, "m");
}
