// A bridge under `--devtools`, and a bare client of its WebSocket.
import { once } from "node:events";
import type { Bridge, Options } from "../support/bridge.ts";
import { Children, type Child } from "../support/children.ts";
import { Arrivals } from "../support/inbox.ts";
import type { Fields } from "../support/messages.ts";
import { scratchDir, type Owner } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";

/** Where the bridge says that DevTools can attach. */
export interface Address {
  page: string;
  host: string;
  port: number;
  path: string;
}

export interface Watched {
  client: StdioClient;
  child: Child;
  address: Address;
}

export async function addressOf(bridge: Bridge): Promise<Address> {
  const [page, host, port, path] = await bridge.logged(/devtools:\/\/\S+\?ws=(127\.0\.0\.1:(\d+))(\/\w+)\S*(?=\n)/);
  return { page, host, port: Number(port), path };
}

/** An environment with no browser on its PATH. */
export const withoutBrowser = (owner: Owner): Options => ({ env: { PATH: scratchDir(owner) } });

/** Runs `stdio --devtools FLAGS…` on a scripted server. */
export async function watch(owner: Owner, flags: string[] = [], options: Options = withoutBrowser(owner)): Promise<Watched> {
  const children = await Children.prepare(owner);
  const client = new StdioClient(owner, ["stdio", "--devtools", ...flags, ...children.command], options);
  return { client, address: await addressOf(client.bridge), child: await children.next() };
}

interface Packet {
  id?: number;
  method?: string;
  params?: Fields & { request?: Fields; response?: Fields; entry?: Fields };
  result?: Fields;
}

/** What a front end is sent. */
export class Viewer extends Arrivals<Packet> {
  readonly #socket: WebSocket;
  #lastId = 0;

  constructor(socket: WebSocket) {
    super();
    this.#socket = socket;
    socket.onmessage = ({ data }) => this.all.push(JSON.parse(data as string) as Packet);
  }

  static async attach(owner: Owner, { host, path }: Address): Promise<Viewer> {
    const socket = new WebSocket(`ws://${host}${path}`);
    owner.after(() => socket.close());
    const viewer = new Viewer(socket);
    await once(socket, "open");
    await viewer.command("Network.enable");
    return viewer;
  }

  command(method: string, params: Fields = {}): Promise<Packet> {
    const id = ++this.#lastId;
    this.#socket.send(JSON.stringify({ id, method, params }));
    return this.take((packet) => packet.id === id, `the reply to ${method}`);
  }

  /** The next finished row whose URL ends in `/name`. */
  async row(name: string): Promise<{ request?: Fields; response?: Fields; body: unknown }> {
    const { params } = await this.take((packet) => String(packet.params?.response?.url).endsWith(`/${name}`), `the row ${name}`);
    const requestId = params?.requestId;
    const opening = await this.take((packet) => packet.params?.request && packet.params.requestId === requestId);
    const { result } = await this.command("Network.getResponseBody", { requestId });
    return { request: opening.params?.request, response: params?.response, body: result?.body };
  }

  async consoleEntry(pattern: RegExp): Promise<Fields | undefined> {
    return (await this.take((packet) => pattern.test(String(packet.params?.entry?.text)), `${pattern} in the console`)).params?.entry;
  }
}
