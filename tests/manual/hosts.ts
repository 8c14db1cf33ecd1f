// Stands in for the manual's example hosts. Their names all lead to loopback, where this answers on port 443.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { createServer } from "node:tls";
import { Authority } from "../support/authority.ts";
import { CodeIssuer } from "../support/code-issuer.ts";
import { Visitor } from "../support/login.ts";
import { Remote } from "../support/remote.ts";
import type { Owner } from "../support/scratch.ts";

/** Each starts a server that calls itself `origin`, and gives its real URL. */
const KINDS = {
  async "MCP server"(owner: Owner): Promise<string> {
    return (await Remote.start(owner)).url;
  },

  async "MCP server with OAuth"(owner: Owner, origin: string): Promise<string> {
    const authority = await Authority.start(owner);
    const { url } = authority;
    authority.accessTokens.add("KEY");
    Object.assign(authority, { origin, url: `${origin}/mcp`, isDeviceApproved: true });
    authority.onGrant = (form) => void (authority.wantsResource = form.has("resource"));
    return url;
  },

  async "OpenID provider"(owner: Owner, origin: string): Promise<string> {
    const issuer = await CodeIssuer.start(owner);
    const { url } = issuer;
    issuer.url = origin;
    return url;
  },
};

export type Hosts = Record<string, keyof typeof KINDS>;

/** A name that is not in `hosts` is a plain MCP server. */
export async function startHosts(owner: Owner, certificateFolder: string, hosts: Hosts = {}): Promise<void> {
  const plain = await KINDS["MCP server"](owner);
  const urls = new Map<unknown, string>();
  for (const [name, kind] of Object.entries(hosts)) urls.set(name, await KINDS[kind](owner, `https://${name}`));
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => readFileSync(join(certificateFolder, name)));
  const server = createServer({ cert, key }, (socket) => {
    const { port } = new URL(urls.get(socket.servername) ?? plain);
    pipeline(socket, connect(Number(port), "127.0.0.1"), socket, () => {});
  });
  await once(server.listen(443, "127.0.0.1"), "listening");
}

/** Does what a person would at a login page. */
export async function logIn(url: string, key: string): Promise<void> {
  const visitor = new Visitor();
  const page = await visitor.open(url);
  await visitor.open(page.location ?? (await visitor.signIn(url, key)));
}
