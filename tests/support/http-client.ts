// A client that shows the wire: statuses, headers, SSE events and raw lines.
import http, { type ClientRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import https from "node:https";
import { Inbox, readLines } from "./inbox.ts";
import { encode, initialize, INITIALIZED, LEGACY, MODERN, type Fields, type Message, type Payload } from "./messages.ts";
import { until } from "./wait.ts";

/** An undefined value removes a default header. */
export type Headers = Record<string, string | undefined>;

export interface RequestOptions {
  method?: string;
  headers?: Headers;
  body?: Payload;
  /** The authority that signed the server's certificate. */
  ca?: Buffer;
  /** The loopback address to call from. */
  localAddress?: string;
  /** Gets each message too. */
  copyTo?: Inbox;
}

export const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

/** One HTTP request, and its reply as far as it has come. */
export class Reply extends Inbox {
  status = 0;
  headers: IncomingHttpHeaders = {};
  body = "";
  readonly events: Record<string, string>[] = [];
  ended = false;
  error: Error | undefined;
  readonly #request: ClientRequest;
  readonly #copyTo: Inbox | undefined;

  constructor(url: string, { method = "GET", headers = {}, body, ca, localAddress, copyTo }: RequestOptions = {}) {
    super();
    this.#copyTo = copyTo;
    const present = Object.fromEntries(Object.entries(headers).filter(([, value]) => value !== undefined));
    this.#request = (url.startsWith("https:") ? https : http).request(url, { method, headers: present, ca, localAddress }, (response) => this.#read(response));
    this.#request.on("error", (error) => {
      this.error = error;
      this.ended ||= !this.status;
    });
    this.#request.end(body === undefined ? undefined : encode(body));
  }

  async opened(): Promise<this> {
    await until(() => this.status || this.ended, "a reply's head");
    if (!this.status) throw this.error;
    return this;
  }

  async done(): Promise<this> {
    await until(() => this.ended, () => `a reply's end; ${this.describe()}`);
    return this.opened();
  }

  /** Where a client of HTTP+SSE is to post. */
  endpoint(): Promise<string> {
    return until(() => this.events.find(({ event }) => event === "endpoint")?.data, "an endpoint");
  }

  /** Drops the connection, and gives the id from which to resume. */
  close(): string | undefined {
    this.#request.destroy();
    return this.events.findLast((event) => event.id)?.id;
  }

  override accept(line: string): void {
    super.accept(line);
    this.#copyTo?.accept(line);
  }

  protected override describe(): string {
    return `status ${this.status}, body ending in: ${this.body.slice(-1000)}`;
  }

  #read(response: IncomingMessage): void {
    this.status = response.statusCode ?? 0;
    this.headers = response.headers;
    const type = this.headers["content-type"] ?? "";
    response.setEncoding("utf8").on("data", (text: string) => (this.body += text));
    response.on("error", (error) => (this.error = error));
    response.on("close", () => {
      if (type.startsWith("application/json") && response.complete && this.body) this.accept(this.body);
      this.ended = true;
    });
    if (type.startsWith("text/event-stream")) this.#readEvents(response);
  }

  // The bridge writes each message as one data line, so that is all this reads.
  #readEvents(response: IncomingMessage): void {
    let event: Record<string, string> = {};
    readLines(response, (line) => {
      const field = /^(\w+): ?/.exec(line);
      if (field) event[field[1]] = line.slice(field[0].length);
      if (line || !Object.keys(event).length) return;
      this.events.push(event);
      if (event.data && event.event !== "endpoint") this.accept(event.data);
      event = {};
    });
  }
}

export function post(url: string, body: Payload, headers?: Headers, options?: RequestOptions): Reply {
  return new Reply(url, { ...options, method: "POST", headers: { ...POST_HEADERS, ...headers }, body });
}

/** Posts `message` with the headers that the modern era derives from it. */
export function postModern(url: string, message: Message, headers?: Headers, options?: RequestOptions): Reply {
  const name = (message.params?.name ?? message.params?.uri) as string | undefined;
  return post(url, message, { "mcp-protocol-version": MODERN, "mcp-method": message.method, "mcp-name": name, ...headers }, options);
}

/** A legacy session. Its inbox gathers the messages of all its streams. */
export class Session extends Inbox {
  readonly url: string;
  readonly headers: Headers;
  /** The result of `initialize`. */
  description: Fields = {};

  constructor(url: string, headers: Headers) {
    super();
    this.url = url;
    this.headers = headers;
  }

  static async open(url: string, { capabilities, version = LEGACY, headers }: { capabilities?: Fields; version?: string; headers?: Headers } = {}): Promise<Session> {
    const reply = await post(url, initialize(capabilities, version), headers).done();
    const id = reply.headers["mcp-session-id"];
    if (typeof id !== "string" || !reply.all[0]?.result) throw new Error(`no session: ${reply.status} ${reply.body}`);
    const session = new Session(url, { ...headers, "mcp-session-id": id, "mcp-protocol-version": version });
    session.description = reply.all[0].result;
    await session.send(INITIALIZED).done();
    return session;
  }

  /** Opens a session along with its GET stream. */
  static async listening(url: string, capabilities?: Fields): Promise<Session> {
    const session = await Session.open(url, { capabilities });
    await session.stream().opened();
    return session;
  }

  send(payload: Payload, headers?: Headers): Reply {
    return post(this.url, payload, { ...this.headers, ...headers }, { copyTo: this });
  }

  ask(message: Message): Promise<Message> {
    return this.send(message).answer(message.id ?? null);
  }

  stream(lastEventId?: string): Reply {
    return new Reply(this.url, { headers: { ...this.headers, accept: "text/event-stream", "last-event-id": lastEventId }, copyTo: this });
  }

  end(): Promise<Reply> {
    return new Reply(this.url, { method: "DELETE", headers: this.headers }).done();
  }
}
