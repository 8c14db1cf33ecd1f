// A folder with keys and roles, and each way in which a caller can reach a server.
import { execFileSync } from "node:child_process";
import { BRIDGE } from "./bridge.ts";
import { post, postModern, Reply, Session, type Headers } from "./http-client.ts";
import { callTool, initialize, INITIALIZED, modern, type Message } from "./messages.ts";
import type { Home } from "./server-lists.ts";

export type Ask = (message: Message) => Promise<Message>;

export const TEAM = ["--keys", "keys.json", "--access", "access.yaml"];

export function run(home: Home, ...args: string[]): string {
  return execFileSync(BRIDGE, args, { cwd: home.root, encoding: "utf8" }).trim();
}

/** Gives the header that carries the new key. */
export function addKey(home: Home, name: string, ...flags: string[]): { authorization: string } {
  return { authorization: `Bearer ${run(home, "keys", "add", name, "--keys", "keys.json", ...flags)}` };
}

/** `base` is what stands before /mcp. A refusal over HTTP is thrown. */
export const DOORS: Record<string, (base: string, headers: Headers) => Promise<Ask>> = {
  async "a session"(base, headers) {
    const session = await Session.open(`${base}/mcp`, { headers });
    return (message) => session.ask(message);
  },

  async "a batch"(base, headers) {
    const session = await Session.open(`${base}/mcp`, { headers, version: "2025-03-26" });
    return (message) => session.send([{ jsonrpc: "2.0", id: "first", method: "ping" }, message]).answer(message.id ?? null);
  },

  async "2026-07-28"(base, headers) {
    const { status } = await postModern(`${base}/mcp`, modern({ jsonrpc: "2.0", id: 0, method: "server/discover" }), headers).done();
    if (status !== 200) throw new Error(`no discovery: ${status}`);
    return (message) => postModern(`${base}/mcp`, modern(message), headers).answer(message.id ?? null);
  },

  async "HTTP+SSE"(base, headers) {
    const stream = await new Reply(`${base}/sse`, { headers: { ...headers, accept: "text/event-stream" } }).opened();
    if (stream.status !== 200) throw new Error(`no stream: ${stream.status}`);
    const endpoint = new URL(await stream.endpoint(), base).href;
    const ask: Ask = (message) => (post(endpoint, message, headers), stream.answer(message.id ?? null));
    await ask(initialize({}, "2024-11-05"));
    await post(endpoint, INITIALIZED, headers).done();
    return ask;
  },
};

export const throughCallTool = (id: number, name: string, args: Record<string, unknown>): Message => callTool(id, "call_tool", { name, arguments: args });
