// A bridge under `--login`, a browser with no engine, and an OAuth client that does only what it is told.
import { createHash } from "node:crypto";
import { serve, type Served } from "./bridge.ts";
import type { Fields } from "./messages.ts";
import type { Owner } from "./scratch.ts";
import { Home, type Files } from "./server-lists.ts";
import { run } from "./team.ts";

export const LOGIN = ["--login", "--keys", "keys.json", "--login-store", "store"];
export const REDIRECT = "https://client.example/callback";
export const VERIFIER = "v".repeat(43);

type Form = Record<string, string | undefined>;

export interface Seen {
  url: string;
  status: number;
  headers: Headers;
  text: string;
  location: URL | undefined;
}

export interface Tokens {
  status: number;
  access_token: string;
  refresh_token: string;
  error?: string;
}

export interface Stage extends Served {
  home: Home;
  issuer: string;
  keys: Record<string, string>;
}

const encoded = (form: Form): URLSearchParams => new URLSearchParams(Object.entries(form).filter((pair): pair is [string, string] => pair[1] !== undefined));

export const bearer = ({ access_token }: Tokens): { authorization: string } => ({ authorization: `Bearer ${access_token}` });

/** With keys for `first` and `second`. */
export async function stage(owner: Owner, flags: string[] = ["--demo"], files: Files = {}): Promise<Stage> {
  const home = new Home(owner, files);
  const keys = Object.fromEntries(["first", "second"].map((name) => [name, run(home, "keys", "add", name)]));
  const served = await serve(owner, [...LOGIN, ...flags], home.options());
  return { ...served, home, keys, issuer: `http://localhost:${served.port}` };
}

/** It keeps cookies, and follows no redirect. */
export class Visitor {
  readonly cookies = new Map<string, string>();

  async open(url: string | URL, form?: Form, headers: Record<string, string> = {}): Promise<Seen> {
    const cookie = [...this.cookies].map((pair) => pair.join("=")).join("; ");
    const reply = await fetch(url, { redirect: "manual", headers: { cookie, ...headers }, ...(form && { method: "POST", body: encoded(form) }) });
    for (const line of reply.headers.getSetCookie()) this.cookies.set(...(line.split(";")[0].split("=") as [string, string]));
    const location = reply.headers.get("location");
    return { url: String(url), status: reply.status, headers: reply.headers, text: await reply.text(), location: location ? new URL(location, url) : undefined };
  }

  /** Posts the page's first form. */
  submit({ url, text }: Seen, fields: Form, headers?: Record<string, string>): Promise<Seen> {
    const [, action, name, value] = /action="([^"]*)"><input type="hidden" name="(\w+)" value="([^"]*)"/.exec(text) ?? [];
    if (!action) throw new Error(`no form in ${text.split("<main>")[1] ?? text}`);
    return this.open(new URL(action, url), { [name]: value, ...fields }, headers);
  }

  /** Signs in on the page at `url`, and gives where that leads. */
  async signIn(url: string | URL, key: string): Promise<URL> {
    const { location, text } = await this.submit(await this.open(url), { choice: "key", key });
    if (!location) throw new Error(`not signed in: ${text.split("<main>")[1]}`);
    return location;
  }
}

export class OAuthClient {
  readonly issuer: string;
  readonly id: string;
  secret: string | undefined;

  constructor(issuer: string, id: string, secret?: string) {
    this.issuer = issuer;
    this.id = id;
    this.secret = secret;
  }

  static async register(issuer: string, metadata: Fields = {}): Promise<OAuthClient> {
    const reply = await fetch(`${issuer}/oauth/register`, { method: "POST", body: JSON.stringify({ client_name: "A client", redirect_uris: [REDIRECT], ...metadata }) });
    const { client_id, client_secret, error } = (await reply.json()) as Form;
    if (!client_id) throw new Error(`${reply.status} ${error}`);
    return new OAuthClient(issuer, client_id, client_secret);
  }

  page(more: Form = {}): string {
    const code_challenge = createHash("sha256").update(VERIFIER).digest("base64url");
    return `${this.issuer}/oauth/authorize?${encoded({ response_type: "code", client_id: this.id, redirect_uri: REDIRECT, state: "a state", code_challenge, code_challenge_method: "S256", ...more })}`;
  }

  async code(key: string, more?: Form): Promise<string> {
    return (await new Visitor().signIn(this.page(more), key)).searchParams.get("code") ?? "";
  }

  async post(endpoint: string, form: Form): Promise<Tokens> {
    const reply = await fetch(`${this.issuer}/oauth/${endpoint}`, { method: "POST", body: encoded({ client_id: this.id, client_secret: this.secret, ...form }) });
    return { ...((await reply.json()) as Tokens), status: reply.status };
  }

  redeem(code: string, more: Form = {}): Promise<Tokens> {
    return this.post("token", { grant_type: "authorization_code", code, code_verifier: VERIFIER, redirect_uri: REDIRECT, ...more });
  }

  refresh({ refresh_token }: Tokens, more: Form = {}): Promise<Tokens> {
    return this.post("token", { grant_type: "refresh_token", refresh_token, ...more });
  }

  async logIn(key: string, more?: Form): Promise<Tokens> {
    return this.redeem(await this.code(key, more));
  }
}
