// The scripted HTTP server. By default it is a well-behaved Streamable HTTP server with sessions.
import { once } from "node:events";
import http, { type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from "node:http";
import http2 from "node:http2";
import https from "node:https";
import type { AddressInfo, Server, Socket } from "node:net";
import type { Options } from "./bridge.ts";
import { Arrivals } from "./inbox.ts";
import { Code, encode, failure, type Message, type Payload } from "./messages.ts";
import type { Owner } from "./scratch.ts";
import { StdioClient } from "./stdio-client.ts";
import { stockAnswer, type Era } from "./stock-answers.ts";

export interface RemoteScript {
  era?: Era;
  /** Sees each request first. A truthy return withholds the stock reply. */
  script?: (exchange: Exchange) => unknown;
  /** Whether a GET is left for the test to answer, not refused with 405. */
  holdsGet?: boolean;
  /** Whether a request is handed over at its head, with its body still to come. */
  duplex?: boolean;
  tls?: { key: Buffer; cert: Buffer };
  http2?: boolean;
}

/** One request, and the means to reply. Replies return the exchange, so that a script can end in one. */
export class Exchange {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly arrivedAt: number = performance.now();
  body = "";
  /** The body, where it was one JSON value. */
  message: Message | undefined;
  closed = false;

  constructor(request: IncomingMessage, response: ServerResponse) {
    this.request = request;
    this.response = response;
    request.setEncoding("utf8").on("data", (text: string) => (this.body += text));
    response.on("close", () => (this.closed = true));
  }

  get headers(): IncomingMessage["headers"] {
    return this.request.headers;
  }

  /** The tool that is called, else the JSON-RPC method, else the HTTP method. */
  get subject(): string | undefined {
    return (this.message?.params?.name as string | undefined) ?? this.message?.method ?? this.request.method;
  }

  reply(status: number, headers: OutgoingHttpHeaders = {}, body: Payload = ""): this {
    this.response.writeHead(status, headers).end(encode(body));
    return this;
  }

  json(body: Payload, status = 200, headers: OutgoingHttpHeaders = {}): this {
    return this.reply(status, { "content-type": "application/json", ...headers }, body);
  }

  stream(headers: OutgoingHttpHeaders = {}): this {
    this.response.writeHead(200, { "content-type": "text/event-stream", ...headers }).flushHeaders();
    return this;
  }

  write(bytes: string | Uint8Array): this {
    this.response.write(bytes);
    return this;
  }

  event(data: Payload, id?: string): this {
    return this.write(`${id ? `id: ${id}\n` : ""}data: ${encode(data)}\n\n`);
  }

  end(): this {
    this.response.end();
    return this;
  }

  /** Closes the connection after what was written, with the reply unfinished. */
  drop(): this {
    this.response.write("", () => this.request.socket.destroy());
    return this;
  }

  reset(): this {
    this.request.socket.resetAndDestroy();
    return this;
  }
}

export class Remote extends Arrivals<Exchange> {
  url = "";
  port = 0;
  readonly sessions = new Set<string>();
  readonly connections: Socket[] = [];
  #sessionsOpened = 0;
  readonly #options: RemoteScript;
  readonly #server: Server;

  constructor(options: RemoteScript) {
    super();
    this.#options = options;
    const { tls } = options;
    this.#server = options.http2 ? http2.createSecureServer({ ...tls, settings: { maxConcurrentStreams: 100 } }) : tls ? https.createServer(tls) : http.createServer({ keepAliveTimeout: 0 });
    this.#server.on("request", (request: IncomingMessage, response: ServerResponse) => this.#receive(new Exchange(request, response)));
    this.#server.on("connection", (socket: Socket) => this.connections.push(socket));
  }

  static async start(owner: Owner, options: RemoteScript = {}): Promise<Remote> {
    const remote = new Remote(options);
    await remote.listen();
    owner.after(() => remote.stop());
    return remote;
  }

  /** After a stop, it comes back on the same port. */
  async listen(): Promise<void> {
    await once(this.#server.listen(this.port, "127.0.0.1"), "listening");
    this.port = (this.#server.address() as AddressInfo).port;
    this.url = `${this.#options.tls ? "https" : "http"}://127.0.0.1:${this.port}/mcp`;
  }

  /** Like the end of a server's process: connections close, and sessions are forgotten. */
  stop(): void {
    this.#server.close();
    for (const socket of this.connections) socket.destroy();
    this.sessions.clear();
  }

  next(subject: string): Promise<Exchange> {
    return this.take((exchange) => exchange.subject === subject, subject);
  }

  received(subject: string): Exchange[] {
    return this.all.filter((exchange) => exchange.subject === subject);
  }

  protected override describe(): string {
    return `received: ${this.all.map((exchange) => exchange.subject).join(", ")}`;
  }

  #receive(exchange: Exchange): void {
    if (this.#options.duplex) return void this.all.push(exchange);
    exchange.request.on("end", () => {
      if (exchange.body) exchange.message = JSON.parse(exchange.body) as Message;
      this.all.push(exchange);
      if (!this.#options.script?.(exchange)) this.#replyByDefault(exchange);
    });
  }

  #replyByDefault(exchange: Exchange): unknown {
    const { era = "legacy", holdsGet } = this.#options;
    const { message, request } = exchange;
    if (era === "legacy") {
      if (message?.method === "initialize") return this.#openSession(exchange, message);
      const session = exchange.headers["mcp-session-id"] as string | undefined;
      if (!session) return exchange.json(failure(null, -32000, "No session"), 400);
      if (!this.sessions.has(session)) return exchange.json(failure(null, -32001, "Session not found"), 404);
      if (request.method === "DELETE") return exchange.reply(200);
      if (request.method === "GET" && holdsGet) return;
    }
    if (!message) return exchange.reply(405);
    if (message.id === undefined || !message.method) return exchange.reply(202);
    const answer = stockAnswer(message, era);
    return answer && exchange.json(answer, answer.error?.code === Code.unsupportedVersion ? 400 : 200);
  }

  #openSession(exchange: Exchange, message: Message): void {
    const session = `session-${++this.#sessionsOpened}`;
    this.sessions.add(session);
    exchange.json(stockAnswer(message, "legacy") as Message, 200, { "mcp-session-id": session });
  }
}

/** Runs `connect URL FLAGS…` on a scripted server, for a client that has not yet spoken. */
export async function connectScripted(owner: Owner, flags: string[] = [], options: RemoteScript & Options = {}): Promise<{ remote: Remote; client: StdioClient }> {
  const remote = await Remote.start(owner, options);
  return { remote, client: new StdioClient(owner, ["connect", remote.url, ...flags], options) };
}

/** The same, once the whole legacy handshake has reached the server. */
export async function connected(owner: Owner, flags: string[] = [], options: RemoteScript & Options = {}): Promise<{ remote: Remote; client: StdioClient }> {
  const { remote, client } = await connectScripted(owner, flags, options);
  await client.handshake({ sampling: {}, elicitation: {}, roots: {} });
  await remote.next("notifications/initialized");
  return { remote, client };
}

/** A load balancer, which gives each request that has no cookie the next node's. */
export function balancer(): Required<Pick<RemoteScript, "script">> {
  let nodes = 0;
  return { script: (x) => void (x.headers.cookie ?? x.response.setHeader("set-cookie", `node=${++nodes}; Path=/`)) };
}

/** A 2024-11-05 server: it refuses a POST to its URL with `refusal`, or with 200 opens a stream for it too. */
export function oldServer(refusal: number = 405, endpoint: string = "/messages?session=1"): Required<Pick<RemoteScript, "script">> {
  let stream: Exchange;
  const open = (x: Exchange): Exchange => x.stream().write(`event: endpoint\ndata: ${endpoint}\n\n`);
  return {
    script(x) {
      if (x.subject === "GET") return (stream = open(x));
      if (x.request.url !== "/messages?session=1") return refusal === 200 ? open(x) : x.reply(refusal);
      const answer = stockAnswer(x.message as Message, "legacy");
      if (answer) stream.write("event: message\n").event(answer);
      return x.reply(202, {}, "Accepted");
    },
  };
}
