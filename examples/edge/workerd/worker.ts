// bridge.wasm as a Cloudflare Worker. CI runs it under workerd and wrangler, but it has never been deployed.
// The core decides everything, the gate included; this only carries its events and actions to the fetch API,
// as wit/edge.wit asks.

import { instantiate, type ImportObject } from "./core/bridge.js";
import main from "./core/bridge.core.wasm";
import shim from "./core/bridge.core2.wasm";
import fixup from "./core/bridge.core3.wasm";
import type { Action, Bridge, Event, Fetch, Reply } from "./core/interfaces/mcp-bridge-core-machine.js";

const CLIENT = 2n;
const LINGER_MS = 5000;
// workerd notices that a client has gone only when it writes to it.
const KEEP_ALIVE = "1s";
const MODULES: Record<string, WebAssembly.Module> = {
  "bridge.core.wasm": main,
  "bridge.core2.wasm": shim,
  "bridge.core3.wasm": fixup,
};

// The WASI imports belong to the component's other export. `step` calls none of them.
const unusedInterface = new Proxy({}, { get: () => class {} });
const IMPORTS = new Proxy({}, { get: () => unusedInterface }) as ImportObject;

// What a core has learned of the server, for the later ones in this isolate.
const MEMO_HEADER = "mcp-bridge-memo";
let memo = "";

export default {
  fetch(request: Request, env: Record<string, unknown>, context: { waitUntil(work: Promise<void>): void }): Promise<Response> {
    const settings = { ...env, MCP_BRIDGE_KEEP_ALIVE: env.MCP_BRIDGE_KEEP_ALIVE || KEEP_ALIVE, MCP_BRIDGE_MEMO: memo };
    const variables = Object.entries(settings).map(([name, value]): [string, string] => [name, String(value)]);
    const core = instantiate((name) => MODULES[name] as WebAssembly.Module, IMPORTS);
    const driver = new Driver(core.edge.open(variables, crypto.getRandomValues(new Uint8Array(32))));
    // The core may still have a session to end at the server when the reply is over.
    context.waitUntil(driver.exit.promise);
    driver.begin(request);
    return driver.response.promise;
  },
};

class Driver {
  readonly response = Promise.withResolvers<Response>();
  readonly exit = Promise.withResolvers<void>();
  readonly #upload = Promise.withResolvers<void>();
  readonly #bridge: Bridge;
  readonly #fetches = new Map<bigint, AbortController>();
  #reply?: ReadableStreamDefaultController<Uint8Array>;
  #isCongested = false;
  #hasExited = false;
  #now = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(bridge: Bridge) {
    this.#bridge = bridge;
  }

  begin(request: Request): void {
    const { pathname, search } = new URL(request.url);
    const head = { channel: CLIENT, method: request.method, target: pathname + search, headers: [...request.headers], caller: 0n };
    this.#step({ tag: "request", val: head });
    request.signal.addEventListener("abort", () => this.#fail(CLIENT, "the client has gone"));
    this.#read(CLIENT, request.body).catch((error: unknown) => this.#fail(CLIENT, error)).finally(this.#upload.resolve);
  }

  #step(...events: Event[]): void {
    if (this.#hasExited) return;
    clearTimeout(this.#timer);
    this.#now = Math.max(this.#now, Date.now());
    try {
      const { actions, deadline } = this.#bridge.step(BigInt(this.#now) * 1000n, events);
      if (deadline !== undefined) this.#timer = setTimeout(() => this.#step(), Math.ceil(Number(deadline) / 1000) - this.#now);
      for (const action of actions) if (!this.#hasExited) this.#perform(action);
    } catch (trap) {
      this.response.reject(trap);
      this.#reply?.error(trap);
      this.#stop();
    }
  }

  #perform(action: Action): void {
    switch (action.tag) {
      case "fetch":
        return void this.#fetch(action.val).catch((error: unknown) => this.#fail(action.val.channel, error));
      case "reply":
        return this.#respond(action.val);
      case "write":
        return this.#write(action.val.bytes);
      case "finish":
        return this.#reply?.close();
      case "close":
        return this.#fetches.get(action.val)?.abort();
      case "log":
        return console[action.val.level](action.val.text);
      case "exit":
        return this.#stop();
    }
  }

  async #fetch({ channel, method, target = "", headers, body }: Fetch): Promise<void> {
    const cutter = new AbortController();
    this.#fetches.set(channel, cutter);
    const content = body?.length ? (body as BodyInit) : null;
    const reply = await fetch(target, { method, headers, body: content, redirect: "manual", signal: cutter.signal });
    this.#step({ tag: "response", val: { channel, status: reply.status, headers: [...reply.headers] } });
    await this.#read(channel, reply.body);
  }

  async #read(channel: bigint, body: ReadableStream<Uint8Array> | null): Promise<void> {
    for await (const bytes of body ?? []) {
      this.#step({ tag: "data", val: { channel, bytes } });
    }
    this.#step({ tag: "end", val: channel });
  }

  #respond({ status, headers: fields, body }: Reply): void {
    const headers = new Headers(fields);
    memo = headers.get(MEMO_HEADER) ?? memo;
    headers.delete(MEMO_HEADER);
    if (body) {
      // workerd closes a connection whose request is unread, and a client that still writes would miss the refusal.
      const patience = setTimeout(this.#upload.resolve, LINGER_MS);
      const whole = new Response(body.length ? (body as BodyInit) : null, { status, headers });
      return this.response.resolve(this.#upload.promise.then(() => (clearTimeout(patience), whole)));
    }
    const source: UnderlyingDefaultSource<Uint8Array> = {
      start: (controller) => void (this.#reply = controller),
      pull: () => this.#setCongested(false),
      cancel: () => this.#fail(CLIENT, "the client has gone"),
    };
    const stream = new ReadableStream(source, new ByteLengthQueuingStrategy({ highWaterMark: 256 * 1024 }));
    this.response.resolve(new Response(stream, { status, headers }));
  }

  #write(bytes: Uint8Array): void {
    this.#reply?.enqueue(bytes);
    if ((this.#reply?.desiredSize ?? 1) <= 0) this.#setCongested(true);
  }

  #setCongested(isCongested: boolean): void {
    if (this.#isCongested === isCongested) return;
    this.#isCongested = isCongested;
    // Later, since a step may be under way.
    queueMicrotask(() => this.#step({ tag: isCongested ? "congested" : "drained", val: CLIENT }));
  }

  // fetch does not say whether a request was sent, so every failure may have run.
  #fail(channel: bigint, cause: unknown): void {
    if (channel === CLIENT) this.#reply = undefined;
    this.#step({ tag: "failed", val: { channel, kind: "broken", reason: String(cause) } });
  }

  #stop(): void {
    this.#hasExited = true;
    clearTimeout(this.#timer);
    for (const cutter of this.#fetches.values()) cutter.abort();
    this.response.resolve(Response.error());
    this.exit.resolve();
  }
}
