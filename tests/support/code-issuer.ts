// An authorization server that approves at once, for whoever the test names. It can be told to misbehave.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { SignJWT } from "jose";
import { makeKey, type Key } from "./issuer.ts";
import type { Fields } from "./messages.ts";
import type { Owner } from "./scratch.ts";

export class CodeIssuer {
  url = "";
  /** Laid over the claims of each ID token. */
  claims: Fields = {};
  userInfo: Fields | undefined;
  signingKey: Key | undefined;
  /** Whose each live token is. */
  readonly accessTokens = new Map<string, string>();
  readonly refreshTokens = new Map<string, string>();
  /** The path of each request. */
  readonly asked: string[] = [];
  refreshes = 0;
  refusedRefreshes = 0;
  readonly #codes = new Map<string, { user: string; query: URLSearchParams }>();

  static async start(owner: Owner): Promise<CodeIssuer> {
    const [issuer, key] = [new CodeIssuer(), await makeKey()];
    const server = createServer(async (request, response) => {
      issuer.asked.push(request.url ?? "");
      const body = await issuer.#answer(request.url ?? "", new URLSearchParams(await text(request)), key);
      response.writeHead(!body ? 404 : body.error ? 400 : 200, { "content-type": "application/json" }).end(JSON.stringify(body));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    owner.after(() => server.close().closeAllConnections());
    issuer.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return issuer;
  }

  /** Where the login page at `page` sends the browser of `user`. */
  approve({ searchParams: query }: URL, user: string): URL {
    const code = crypto.randomUUID();
    this.#codes.set(code, { user, query });
    return new URL(`${query.get("redirect_uri")}?${new URLSearchParams({ code, state: query.get("state") ?? "", iss: this.url })}`);
  }

  async #answer(path: string, form: URLSearchParams, key: Key): Promise<Fields | undefined> {
    if (path === "/keys") return { keys: [key.jwk] };
    if (path === "/register") return { client_id: crypto.randomUUID() };
    if (path === "/userinfo") return this.userInfo;
    if (path === "/revoke") return { revoked: this.refreshTokens.delete(form.get("token") ?? "") };
    if (path === "/token") return this.#issue(form, this.signingKey ?? key);
    if (path !== "/.well-known/openid-configuration") return undefined;
    const paths = { authorization: "authorize", token: "token", registration: "register", revocation: "revoke", ...(this.userInfo && { userinfo: "userinfo" }) };
    const endpoints = Object.entries(paths).map(([name, path]) => [`${name}_endpoint`, `${this.url}/${path}`]);
    return { issuer: this.url, jwks_uri: `${this.url}/keys`, authorization_response_iss_parameter_supported: true, ...Object.fromEntries(endpoints) };
  }

  async #issue(form: URLSearchParams, key: Key): Promise<Fields> {
    const [code, spent] = [form.get("code") ?? "", form.get("refresh_token") ?? ""];
    const challenge = createHash("sha256").update(form.get("code_verifier") ?? "").digest("base64url");
    const approval = this.#codes.get(code)?.query.get("code_challenge") === challenge ? this.#codes.get(code) : undefined;
    const user = approval?.user ?? this.refreshTokens.get(spent);
    this.#codes.delete(code);
    this.refreshTokens.delete(spent);
    if (spent) this[user ? "refreshes" : "refusedRefreshes"] += 1;
    if (!user) return { error: "invalid_grant" };
    const [access_token, refresh_token] = [crypto.randomUUID(), crypto.randomUUID()];
    this.accessTokens.set(access_token, user);
    this.refreshTokens.set(refresh_token, user);
    const claims = { iss: this.url, sub: user, aud: approval?.query.get("client_id") ?? "", nonce: approval?.query.get("nonce"), exp: Date.now() / 1000 + 600, ...this.claims };
    const id_token = await new SignJWT(claims).setIssuedAt().setProtectedHeader({ alg: key.jwk.alg, kid: key.jwk.kid }).sign(key.privateKey);
    return { access_token, refresh_token, id_token, token_type: "Bearer" };
  }
}
