// The edge before a server that stands behind a load balancer.
import assert from "node:assert/strict";
import { test } from "node:test";
import { RUNTIMES, SECRET } from "../support/edge.ts";
import { Session } from "../support/http-client.ts";
import { echo } from "../support/messages.ts";
import { balancer, Remote } from "../support/remote.ts";

for (const [runtime, start] of Object.entries(RUNTIMES)) {
  for (const [disabled, sent] of [["false", ["node=1", "node=2"]], ["true", [undefined, undefined]]]) {
    test(`${runtime}: with MCP_BRIDGE_DISABLE_COOKIES=${disabled}, the sessions' cookies are ${JSON.stringify(sent)}`, async (t) => {
      const remote = await Remote.start(t, balancer());
      const { url } = await start(t, { MCP_BRIDGE_SECRET: SECRET, TARGET_URL: remote.url, MCP_BRIDGE_DISABLE_COOKIES: disabled });
      for (const session of [await Session.open(url), await Session.open(url)]) {
        assert.equal((await session.send(echo(1, "")).done()).headers["set-cookie"], undefined);
      }
      assert.deepEqual(remote.received("echo").map((x) => x.headers.cookie), sent);
    });
  }
}
