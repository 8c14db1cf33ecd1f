// Scripted servers in a list, and each kind of client of the bridge that merges them.
import { serve, type Bridge } from "./bridge.ts";
import { Children, type ChildScript } from "./children.ts";
import { postModern, Session } from "./http-client.ts";
import { Inbox } from "./inbox.ts";
import { modern, request, success, type Fields, type Message } from "./messages.ts";
import type { Owner } from "./scratch.ts";
import { Home } from "./server-lists.ts";
import { StdioClient } from "./stdio-client.ts";
import { until } from "./wait.ts";

export interface Member extends ChildScript {
  /** Each answers a call with its own name and its server's. */
  tools?: (string | Fields)[];
  /** The result for each method, or a function that gives it. */
  results?: Record<string, Fields | ((params: Fields) => Fields)>;
  /** Added to its entry in the list. */
  entry?: Fields;
}

export interface List {
  home: Home;
  entries: Record<string, Fields>;
  members: Record<string, Children>;
}

export interface MergedClient {
  bridge: Bridge;
  /** Has all that the client receives. */
  inbox: Inbox;
  ask(message: Message): Promise<Message>;
  /** The result of its handshake. */
  description: Fields;
}

const LISTEN = request("listen", "subscriptions/listen", { notifications: { toolsListChanged: true } });

export async function listOf(owner: Owner, members: Record<string, Member>): Promise<List> {
  const list: List = { home: new Home(owner), entries: {}, members: {} };
  for (const [name, member] of Object.entries(members)) {
    list.members[name] = await Children.prepare(owner, scriptOf(name, member));
    const [command, ...args] = list.members[name].command;
    list.entries[name] = { command, args, ...member.entry };
  }
  list.home.write({ "list.json": { mcpServers: list.entries } });
  return list;
}

function scriptOf(name: string, { era, script, tools, results }: Member): ChildScript {
  const ofTools: Member["results"] = tools && {
    "tools/list": () => ({ tools: tools.map((tool) => ({ inputSchema: { type: "object" }, ...(typeof tool === "string" ? { name: tool } : tool) })) }),
    "tools/call": (params) => ({ content: [{ type: "text", text: `${params.name as string} at ${name}` }] }),
  };
  return {
    era,
    script(message, child) {
      if (script?.(message, child)) return true;
      const result = { ...ofTools, ...results }[message.method ?? ""];
      return result && child.send(success(message.id, typeof result === "function" ? result(message.params ?? {}) : result));
    },
  };
}

const merging = (flags: string[]): string[] => ["--merge", "--servers", "list.json", ...flags];

/** Each has had its handshake, and hears of changes to the tools. */
export const CLIENTS: Record<string, (owner: Owner, list: { home: Home }, flags?: string[]) => Promise<MergedClient>> = {
  async "a legacy client of serve"(owner, { home }, flags = []) {
    const { url, bridge } = await serve(owner, merging(flags), home.options());
    const session = await Session.listening(url, { sampling: {} });
    return { bridge, inbox: session, ask: (message) => session.ask(message), description: session.description };
  },

  async "a modern client of serve"(owner, { home }, flags = []) {
    const { url, bridge } = await serve(owner, merging(flags), home.options());
    const inbox = new Inbox();
    const send = (message: Message) => postModern(url, modern(message), {}, { copyTo: inbox });
    const ask = (message: Message) => send(message).answer(message.id ?? null);
    const { result = {} } = await ask(request("discover", "server/discover"));
    await send(LISTEN).next("notifications/subscriptions/acknowledged");
    return { bridge, inbox, ask, description: result };
  },

  async "a legacy client of connect"(owner, { home }, flags = []) {
    const client = await new StdioClient(owner, ["connect", ...merging(flags)], home.options()).handshake({ sampling: {} });
    return { bridge: client.bridge, inbox: client, ask: (message) => client.ask(message), description: client.all[0].result ?? {} };
  },

  async "a modern client of connect"(owner, { home }, flags = []) {
    const client = new StdioClient(owner, ["connect", ...merging(flags)], home.options());
    const { result = {} } = await client.ask(modern(request("discover", "server/discover")));
    client.send(modern(LISTEN));
    await client.next("notifications/subscriptions/acknowledged");
    return { bridge: client.bridge, inbox: client, ask: (message) => client.ask(modern(message)), description: result };
  },
};

let lastId = 1000;

/** The result of a request. Throws on an error. */
export async function resultOf(client: MergedClient, method: string, params?: Fields): Promise<Fields> {
  const answer = await client.ask(request(++lastId, method, params));
  if (!answer.result) throw new Error(answer.error?.message);
  return answer.result;
}

export async function toolNames(client: MergedClient): Promise<string[]> {
  return ((await resultOf(client, "tools/list")).tools as { name: string }[]).map(({ name }) => name);
}

export async function call(client: MergedClient, name: string, args: Fields = {}): Promise<string> {
  return ((await resultOf(client, "tools/call", { name, arguments: args })).content as { text: string }[])[0].text;
}

/** Lists as a client does, only when it hears of a change, until the tools are these. */
export async function hearsOf(client: MergedClient, names: string[]): Promise<void> {
  let seen: string[] = [];
  const isSo = async (): Promise<boolean> => {
    await client.inbox.next("notifications/tools/list_changed");
    return String((seen = await toolNames(client))) === String(names);
  };
  await until(isSo, () => `the tools ${String(names)}, not ${String(seen)}`);
}
