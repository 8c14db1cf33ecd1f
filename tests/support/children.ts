// The scripted stdio server. The bridge spawns real processes (scripted-process.ts), which the test steers.
import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { join } from "node:path";
import { serve, type Options, type Served } from "./bridge.ts";
import { Arrivals, Inbox, readLines } from "./inbox.ts";
import { encode, encodeLine, request, type Message, type Payload } from "./messages.ts";
import type { Identity, Order } from "./scripted-process.ts";
import type { Owner } from "./scratch.ts";
import { stockAnswer, type Era } from "./stock-answers.ts";
import { until } from "./wait.ts";

export interface ChildScript {
  era?: Era;
  /** Sees each message first. A truthy return withholds the stock answer. */
  script?: (message: Message, child: Child) => unknown;
}

/** One process. Its inbox is its stdin. Orders return true, so that a script can end in one. */
export class Child extends Inbox {
  readonly identity: Identity;
  alive = true;
  stdinClosed = false;
  #stubborn = false;
  readonly #socket: Socket;

  constructor(socket: Socket, identity: Identity) {
    super();
    this.identity = identity;
    this.#socket = socket;
    socket.on("close", () => (this.alive = false));
  }

  send(payload: Payload): true {
    return this.write(encodeLine(payload));
  }

  write(bytes: string | Uint8Array, to: "stdout" | "stderr" = "stdout"): true {
    return this.#order({ kind: "write", to, base64: encode(bytes).toString("base64") });
  }

  /** Returns once the bridge has dealt with all that this child has written. */
  async flush(): Promise<void> {
    this.send(request("flush", "ping"));
    await this.answer("flush");
  }

  exit(code: number): true {
    return this.#order({ kind: "exit", code });
  }

  /** From now on only SIGKILL ends it. */
  becomeStubborn(): true {
    this.#stubborn = true;
    return this.#order({ kind: "ignore-signals" });
  }

  spawn(detached: boolean): true {
    return this.#order({ kind: "spawn", detached });
  }

  async gone(): Promise<void> {
    await until(() => !this.alive, `the ${this.identity.role} to end`);
  }

  noteEndOfStdin(): void {
    this.stdinClosed = true;
    if (!this.#stubborn) this.exit(0);
  }

  #order(order: Order): true {
    if (this.#socket.writable) this.#socket.write(`${JSON.stringify(order)}\n`);
    return true;
  }
}

/** Every process that came from `command`, in the order in which they started. */
export class Children extends Arrivals<Child> {
  command: string[] = [];

  static async prepare(owner: Owner, { era = "legacy", script }: ChildScript = {}): Promise<Children> {
    const children = new Children();
    const server = createServer({ noDelay: true }, (socket) => {
      owner.after(() => socket.destroy());
      children.#adopt(socket, era, script);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    owner.after(() => server.close());
    const { port } = server.address() as AddressInfo;
    children.command = [process.execPath, "--no-warnings", join(import.meta.dirname, "scripted-process.ts"), String(port), "server"];
    return children;
  }

  /** The next process to start. */
  next(): Promise<Child> {
    return this.take(() => true, "a process to start");
  }

  #adopt(socket: Socket, era: Era, script: ChildScript["script"]): void {
    let child: Child | undefined;
    readLines(socket, (line) => {
      if (!child) return this.all.push((child = new Child(socket, JSON.parse(line) as Identity)));
      if (line === "\0") return child.noteEndOfStdin();
      child.accept(line);
      const message = child.all[child.all.length - 1];
      const answer = !script?.(message, child) && stockAnswer(message, era);
      if (answer) child.send(answer);
    });
  }
}

/** Runs `serve FLAGS…` on a scripted server, and gives its first child. */
export async function serveScripted(
  owner: Owner,
  flags: string[] = [],
  options: ChildScript & Options = {},
): Promise<Served & { child: Child; children: Children }> {
  const children = await Children.prepare(owner, options);
  const served = await serve(owner, [...flags, "--", ...children.command], options);
  return { ...served, children, child: await children.next() };
}
