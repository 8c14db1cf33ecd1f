// An authorization server that is not ours: oidc-provider, with its own login and consent pages.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { exportJWK, generateKeyPair } from "jose";
import Provider, { type Configuration } from "oidc-provider";
import type { Owner } from "../support/scratch.ts";

export interface Started {
  issuer: string;
  /** The type of each grant that succeeded. */
  grants: string[];
  /** The id of each consent page that a client forced. */
  forcedConsents: string[];
  /** Withdraws every consent, as a user would in an account's settings. */
  revokeAll(): Promise<void>;
}

export const SCOPE = "tools";

/** Its access tokens are JWTs that last for `seconds`. */
export async function startProvider(owner: Owner, seconds: number, more: Configuration = {}): Promise<Started> {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  owner.after(() => server.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  const provider = new Provider(issuer, {
    jwks: { keys: [await exportJWK(privateKey)] },
    cookies: { keys: [crypto.randomUUID()] },
    scopes: ["openid", "offline_access", SCOPE],
    rotateRefreshToken: true,
    clockTolerance: 0,
    features: {
      deviceFlow: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope: SCOPE, accessTokenFormat: "jwt", accessTokenTTL: seconds }),
      },
    },
    ...more,
  });
  server.on("request", provider.callback());
  const [grants, consents, forcedConsents]: string[][] = [[], [], []];
  provider.on("interaction.saved", ({ jti, params }) => params.prompt === "consent" && !forcedConsents.includes(jti) && forcedConsents.push(jti));
  provider.on("grant.success", ({ oidc }) => grants.push(String(oidc.params?.grant_type).split(":").at(-1) ?? ""));
  provider.on("grant.saved", ({ jti }) => consents.push(jti));
  const revokeAll = async (): Promise<void> => void (await Promise.all(consents.map((id) => provider.Grant.adapter.destroy(id))));
  return { issuer, grants, forcedConsents, revokeAll };
}
