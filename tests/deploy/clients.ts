// The official clients of both eras, with a key to send.
import * as modern from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { LEGACY, MODERN } from "../support/messages.ts";
import type { Owner } from "../support/scratch.ts";

const IDENTITY = { name: "deploy", version: "1.0.0" };

export const ERAS = [LEGACY, MODERN];

export interface Caller {
  tools(): Promise<string[]>;
  /** Calls a tool with `text`, and gives the text of its result. */
  call(tool: string, text: string): Promise<string>;
}

export async function connectCaller(owner: Owner, revision: string, url: string, headers: Record<string, string>): Promise<Caller> {
  const isModern = revision === MODERN;
  const sdk = isModern ? new modern.Client(IDENTITY, { versionNegotiation: { mode: { pin: MODERN } } }) : new Client(IDENTITY);
  const Transport = isModern ? modern.StreamableHTTPClientTransport : StreamableHTTPClientTransport;
  owner.after(() => sdk.close());
  await sdk.connect(new Transport(new URL(url), { requestInit: { headers } }));
  return {
    tools: async () => (await sdk.listTools()).tools.map(({ name }) => name),
    async call(name, text) {
      const { content } = await sdk.callTool({ name, arguments: { text } });
      return (content as { text: string }[])[0].text;
    },
  };
}
