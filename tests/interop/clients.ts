// The official TypeScript clients behind one face: 1.x for the legacy revisions, 2.x with no fallback for the modern one.
import * as modern from "@modelcontextprotocol/client";
import * as modernStdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { MODERN } from "../support/messages.ts";
import type { Owner } from "../support/scratch.ts";
import { type Target } from "./routes.ts";
import type { Passage } from "./schema.ts";
import type { Json, Question } from "./servers/content.ts";

const IDENTITY = { name: "interop", version: "1.0.0" };
const REQUEST_GUARD_MS = 20_000;

export interface Peer {
  sdk: Client | modern.Client;
  /** Every message, in order. */
  wire: Passage[];
  /** Calls a tool and gives its first text. */
  call(name: string, args?: Json, options?: { signal?: AbortSignal; onprogress?(progress: Json): void }): Promise<string>;
  /** The parameters of each `notifications/NAME` that the SDK has handed over. */
  notified(name: string): Json[];
  setLogLevel(level: modern.LoggingLevel): Promise<unknown>;
  watchLists(): Promise<unknown>;
  /** Gives the function that unsubscribes. */
  subscribe(uri: string): Promise<() => Promise<unknown>>;
}

export interface Manner {
  /** Signs the answers, so that a result shows who was asked what. */
  name?: string;
  /** The URI of its one root. */
  root?: string;
  /** Declares no capability. */
  mute?: boolean;
  /** Awaited before each answer to an elicitation. */
  beforeAnswer?(): Promise<unknown>;
}

/** Elicitation came with this revision. */
export const canElicit = (revision: string): boolean => revision >= "2025-06-18";

export async function connectClient(owner: Owner, revision: string, target: Target, manner: Manner = {}): Promise<Peer> {
  const capabilities = manner.mute ? {} : { sampling: {}, roots: {}, ...(canElicit(revision) && { elicitation: {} }) };
  const answers = Object.entries(answerers(manner)).filter(([method]) => method.split("/")[0] in capabilities);
  const { sdk, transport, callTool, ...eraMethods } = (revision === MODERN ? modernClient : legacyClient)(target, capabilities, answers);

  const wire: Passage[] = [];
  const send = transport.send.bind(transport);
  transport.onmessage = (message: Json) => wire.push({ direction: "received", message });
  transport.send = (message: Json, options: Json) => {
    // The 1.x SDK has no setting for an older revision, but follows whichever the server grants.
    if (message.method === "initialize") message.params.protocolVersion = revision;
    wire.push({ direction: "sent", message });
    return send(message, options);
  };
  const notifications: Json[] = [];
  sdk.fallbackNotificationHandler = async (notification: Json) => void notifications.push(notification);
  owner.after(() => sdk.close());
  await sdk.connect(transport, { timeout: REQUEST_GUARD_MS });

  return {
    sdk,
    wire,
    ...eraMethods,
    notified: (name) => notifications.filter(({ method }) => method === `notifications/${name}`).map(({ params }) => params),
    async call(name, args = {}, options = {}) {
      const { content, isError } = await callTool({ name, arguments: args }, { timeout: REQUEST_GUARD_MS, ...options });
      if (isError) throw new Error(content[0].text);
      return content[0].text;
    },
  };
}

type Answers = [method: string, answer: (question: Json) => Json][];

interface EraClient extends Pick<Peer, "sdk" | "setLogLevel" | "watchLists" | "subscribe"> {
  transport: Json;
  callTool(params: Json, options: Json): Promise<Json>;
}

function answerers({ name = "client", root = `file:///${name}`, beforeAnswer }: Manner): Record<Question["method"], (question: Json) => Json> {
  return {
    "roots/list": () => ({ roots: [{ uri: root }] }),
    "sampling/createMessage": ({ params }) => ({
      role: "assistant",
      model: "none",
      content: { type: "text", text: `${name} on ${params.messages[0].content.text}` },
    }),
    async "elicitation/create"({ params }) {
      await beforeAnswer?.();
      return params.message === "decline" ? { action: "decline" } : { action: "accept", content: { name: `${name} on ${params.message}` } };
    },
  };
}

const spawning = ([command, ...args]: string[]) => ({ command, args });

function legacyClient(target: Target, capabilities: Json, answers: Answers): EraClient {
  const sdk = new Client(IDENTITY, { capabilities });
  const schemas: Json = { "roots/list": ListRootsRequestSchema, "sampling/createMessage": CreateMessageRequestSchema, "elicitation/create": ElicitRequestSchema };
  for (const [method, answer] of answers) sdk.setRequestHandler(schemas[method], answer);
  return {
    sdk,
    transport:
      "command" in target
        ? new StdioClientTransport(spawning(target.command))
        : "sse" in target
          ? new SSEClientTransport(new URL(target.sse))
          : new StreamableHTTPClientTransport(new URL(target.url)),
    callTool: (params, options) => sdk.callTool(params, undefined, options),
    setLogLevel: (level) => sdk.setLoggingLevel(level),
    watchLists: async () => {},
    subscribe: (uri) => sdk.subscribeResource({ uri }).then(() => () => sdk.unsubscribeResource({ uri })),
  };
}

function modernClient(target: Target, capabilities: Json, answers: Answers): EraClient {
  if ("sse" in target) throw new Error("the modern era has no HTTP+SSE transport");
  const sdk = new modern.Client(IDENTITY, { capabilities, versionNegotiation: { mode: { pin: MODERN } } });
  for (const [method, answer] of answers) sdk.setRequestHandler(method as Question["method"], answer);
  const _meta: Json = {};
  return {
    sdk,
    transport: "command" in target ? new modernStdio.StdioClientTransport(spawning(target.command)) : new modern.StreamableHTTPClientTransport(new URL(target.url)),
    callTool: (params, options) => sdk.callTool({ ...params, _meta }, options),
    setLogLevel: async (level) => (_meta[modern.LOG_LEVEL_META_KEY] = level),
    watchLists: () => sdk.listen({ toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true }),
    subscribe: (uri) => sdk.listen({ resourceSubscriptions: [uri] }).then((subscription) => () => subscription.close()),
  };
}
