// The folder 06486af holds what that release offered, and files that its binary wrote. They never change.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { Authority } from "../support/authority.ts";
import type { Owner } from "../support/scratch.ts";

export const fixture = (name: string): string => join(import.meta.dirname, "06486af", name);

export const readFixture = (name: string): unknown => JSON.parse(readFileSync(fixture(name), "utf8"));

/** Tokens and sealed ids are bound to their server's URL, so its port is fixed. It lies below those that systems hand out. */
export const STORED_URL = new URL("http://127.0.0.1:18647/mcp");

/** Makes the server at `url` answer at STORED_URL too. */
export async function standAtStoredUrl(owner: Owner, url: string): Promise<void> {
  const server = createServer((socket) => {
    owner.after(() => socket.destroy());
    pipeline(socket, connect(Number(new URL(url).port), STORED_URL.hostname), socket, () => {});
  });
  await once(server.listen(Number(STORED_URL.port), STORED_URL.hostname), "listening");
  owner.after(() => server.close());
}

export async function authorityAtStoredUrl(owner: Owner): Promise<Authority> {
  const authority = await Authority.start(owner);
  await standAtStoredUrl(owner, authority.url);
  return Object.assign(authority, { origin: STORED_URL.origin, url: STORED_URL.href });
}

/** The items of each interface and world of a WIT file, by its full name, without comments or layout. */
export function outlineOf(wit: string): Record<string, string[]> {
  const code = wit.replace(/\/\/.*/g, "");
  const [, name, version] = /package (.*)@(.*);/.exec(code) ?? [];
  const itemsOf = (body: string): string[] => body.replace(/\s+/g, " ").replaceAll(", }", " }").match(/\w[^;{]*(;|\{[^}]*\})/g) ?? [];
  return Object.fromEntries([...code.matchAll(/^(interface|world) (\S+) \{(.*?)^\}/gms)].map(([, kind, part, body]) => [`${kind} ${name}/${part}@${version}`, itemsOf(body)]));
}
