// A scripted authorization server, in one with the MCP server that it guards.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { runToEnd } from "./bridge.ts";
import { echo, initialize, textOf, type Fields, type Message } from "./messages.ts";
import { scratchDir, type Owner } from "./scratch.ts";
import { StdioClient } from "./stdio-client.ts";
import { stockAnswer } from "./stock-answers.ts";

/** A status, a body that is sent as JSON unless it is a text, and headers. */
export type Outcome = [number, unknown, Record<string, string>?];

/** A browser for a login page that redirects at once. */
export const PROMPT_BROWSER = { BROWSER: "curl --silent --location" };

export const NO_BROWSER = { BROWSER: "none" };

/** The flag for a client that was registered beforehand. */
export const registered = (fields: Fields = {}): string[] => ["--static-oauth-client-info", JSON.stringify({ client_id: "mine", ...fields })];
export const echoes = async (client: StdioClient, id = 1): Promise<void> => assert.equal(textOf(await client.ask(echo(id, "hello"))), "hello");
export const loginPage = async ({ bridge }: StdioClient): Promise<URL> => new URL((await bridge.logged(/open (http\S+)/))[1]);
export const refusal = async (client: StdioClient): Promise<Message["error"]> => (await client.ask(initialize())).error;

export class Authority {
  origin = "";
  url = "";
  store = "";
  /** Each grant that was asked for, by the last word of its type. */
  readonly grants: string[] = [];
  readonly accessTokens = new Set<string>();
  readonly refreshTokens = new Set<string>();
  /** The Authorization of each request to the MCP endpoint. */
  readonly offered: (string | undefined)[] = [];
  /** Replace fields of the two metadata documents, and of each token reply. */
  resource: Fields = {};
  metadata: Fields = {};
  token: Fields = {};
  /** Comes back from the login page in the place of a code. */
  error: Record<string, string> | undefined;
  isDeviceApproved = false;
  /** Whether a grant must name the server as its resource. If not, it must name none. */
  wantsResource = true;
  /** What the token endpoint answers while it is out of order. */
  outage: number | Outcome | undefined;
  tokenPath = "/token";
  /** The token endpoint's replies wait for this. */
  delay: Promise<unknown> | undefined;
  /** The query of each visit to the login page. */
  readonly visits: URLSearchParams[] = [];
  /** The form of each request for tokens. */
  readonly forms: URLSearchParams[] = [];
  /** Where the issuer's metadata is. */
  metadataPath = "/.well-known/oauth-authorization-server";
  /** What a 401 says. */
  challenge: Record<string, string> = { "www-authenticate": "Bearer" };
  /** Answer in the place of the usual, by path. */
  routes: Record<string, Outcome> = {};
  /** May give what the login page sends back, in the place of a code. */
  onVisit: (query: URLSearchParams) => Record<string, string> | undefined = () => undefined;
  /** May answer a request for tokens, before the grant is spent. */
  onGrant: (form: URLSearchParams, authorization?: string) => Outcome | undefined = () => undefined;
  /** Makes the reply that holds new tokens. */
  onTokens: (tokens: Fields, form: URLSearchParams) => Outcome = (tokens) => [200, tokens];
  #challenge = "";
  #serial = 0;
  readonly #owner: Owner;

  constructor(owner: Owner) {
    this.#owner = owner;
  }

  static async start(owner: Owner): Promise<Authority> {
    const authority = new Authority(owner);
    const server = createServer(async (request, response) => {
      const [status, body, headers] = authority.#answer(request, await text(request));
      if (request.url === authority.tokenPath) await authority.delay;
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(typeof body === "string" ? body : JSON.stringify(body));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    owner.after(() => server.close().closeAllConnections());
    authority.origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    authority.url = `${authority.origin}/mcp`;
    authority.store = join(scratchDir(owner), "tokens");
    return authority;
  }

  connect(flags: string[] = [], env: Record<string, string> = PROMPT_BROWSER): StdioClient {
    return new StdioClient(this.#owner, ["connect", this.url, ...flags], { env: { MCP_BRIDGE_TOKEN_DIR: this.store, ...env } });
  }

  /** Logs in, has the token refused, and goes on with a refreshed one. */
  async logInAndRefresh(flags: string[] = []): Promise<void> {
    const client = await this.connect(flags).handshake();
    await echoes(client);
    const visits = this.visits.length;
    this.accessTokens.clear();
    await echoes(client, 2);
    assert.deepEqual([this.visits.length, this.grants.at(-1)], [visits, "refresh_token"]);
  }

  run(verb: string, ...flags: string[]): ReturnType<typeof runToEnd> {
    return runToEnd(this.#owner, [verb, this.url, ...flags], { env: { MCP_BRIDGE_TOKEN_DIR: this.store, ...PROMPT_BROWSER } });
  }

  /** The value of a parameter at each visit to the login page. */
  asked(name: string): (string | null)[] {
    return this.visits.map((query) => query.get(name));
  }

  storedFiles(): string[] {
    return readdirSync(this.store).filter((name) => name.endsWith(".json")).map((name) => join(this.store, name));
  }

  #answer(request: IncomingMessage, body: string): Outcome {
    const { origin } = this;
    const { pathname, searchParams: query } = new URL(request.url ?? "", origin);
    const form = new URLSearchParams(body);
    if (pathname in this.routes) return this.routes[pathname];
    switch (pathname) {
      case "/mcp":
        return this.#serve(request, body);
      case "/.well-known/oauth-protected-resource/mcp":
        return [200, { resource: this.url, authorization_servers: [origin], ...this.resource }];
      case this.metadataPath: {
        const endpoints = ["authorization", "token", "registration", "revocation", "device_authorization"].map((name) => [`${name}_endpoint`, `${origin}/${name}`]);
        return [200, { issuer: origin, code_challenge_methods_supported: ["S256"], ...Object.fromEntries(endpoints), ...this.metadata }];
      }
      case "/register":
      case "/registration":
        return [201, { ...JSON.parse(body), client_id: "registered" }];
      case "/authorize":
      case "/authorization": {
        this.visits.push(query);
        this.#challenge = query.get("code_challenge") ?? "";
        const answer = new URLSearchParams({ state: query.get("state") ?? "", ...(this.error ?? this.onVisit(query) ?? { code: "a-code" }) });
        return [302, {}, { location: `${query.get("redirect_uri")}?${answer}` }];
      }
      case "/device_authorization":
        return [200, { device_code: "a-device", user_code: "WXYZ-1234", verification_uri: `${origin}/device`, expires_in: 600, interval: 0 }];
      case this.tokenPath:
        this.forms.push(form);
        return typeof this.outage === "number" ? [this.outage, {}] : (this.outage ?? this.onGrant(form, request.headers.authorization) ?? this.#grant(form));
      case "/revocation":
        this.refreshTokens.delete(form.get("token") ?? "");
        return [200, {}];
      default:
        return [404, {}];
    }
  }

  #grant(form: URLSearchParams): Outcome {
    const kind = form.get("grant_type")?.split(":").at(-1) ?? "";
    if (kind === "device_code" && !this.isDeviceApproved) return [400, { error: "authorization_pending" }];
    this.grants.push(kind);
    const isProven = createHash("sha256").update(form.get("code_verifier") ?? "").digest("base64url") === this.#challenge;
    const isRefused = kind === "refresh_token" ? !this.refreshTokens.delete(form.get("refresh_token") ?? "") : kind === "authorization_code" && !isProven;
    if (isRefused || form.get("resource") !== (this.wantsResource ? this.url : null)) return [400, { error: "invalid_grant" }];
    const [access_token, refresh_token] = ["access", "refresh"].map((name) => `${name}-secret-${++this.#serial}`);
    this.accessTokens.add(access_token);
    this.refreshTokens.add(refresh_token);
    return this.onTokens({ access_token, refresh_token, token_type: "Bearer", expires_in: 3600, ...this.token }, form);
  }

  #serve({ method, headers: { authorization } }: IncomingMessage, body: string): Outcome {
    this.offered.push(authorization);
    if (!this.accessTokens.has(authorization?.slice("Bearer ".length) ?? "")) return [401, {}, this.challenge];
    if (method !== "POST") return [405, {}];
    const message = JSON.parse(body) as Message;
    return message.id === undefined ? [202, undefined] : [200, stockAnswer(message, "legacy")];
  }
}
