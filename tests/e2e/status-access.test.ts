// Who may see the status page, and act through it. browser/status.test.ts uses the page itself.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { Reply } from "../support/http-client.ts";
import { listOf } from "../support/merged.ts";
import { addKey, run, TEAM } from "../support/team.ts";
import { until } from "../support/wait.ts";

test("it takes the token or a role, and an action must come from the page", async (t) => {
  const { home, members } = await listOf(t, { a: {} });
  home.write({ "access.yaml": 'roles: { all: { allow: "*" }, ops: { status: true } }\ncallers: { ada: all, ops: ops }' });
  const [ada, ops] = [addKey(home, "ada"), addKey(home, "ops")];
  const { origin, bridge } = await serve(t, ["--status", ...TEAM, "--cors", "--log-file", "log", "--servers", "list.json"], home.options());
  const [, link, token] = await bridge.logged(/the status page is at (\S+token=(\S+))/);
  const get = (path, headers) => new Reply(origin + path, { headers }).done();
  const cookieOf = async (url) => ({ cookie: (await new Reply(url).done()).headers["set-cookie"][0].split(";")[0] });
  const [ofToken, ofKey] = [await cookieOf(link), await cookieOf(`${origin}/status?token=${ops.authorization.slice(7)}`)];
  const statuses = (all) => Promise.all(all.map(async (headers) => (await get("/status.json", headers)).status));
  assert.deepEqual(await statuses([{}, ada, ops, ofToken, ofKey, { ...ofToken, host: "elsewhere.example" }]), [401, 403, 200, 200, 200, 403]);
  assert.deepEqual(await statuses([{ cookie: `of-another-port=Zoë; ${ofToken.cookie}` }]), [200]);
  assert.equal((await get("/status?token=wrong")).status, 401);
  const { headers } = await get("/status", { ...ofToken, origin: "http://localhost:1" });
  assert.deepEqual([headers["access-control-allow-origin"], headers["x-frame-options"]], [undefined, "DENY"]);
  const child = await members.a.next();
  assert.ok(!(JSON.stringify(child.identity) + readFileSync(home.path("log"), "utf8")).includes(token));

  const restart = async (more) => (await new Reply(`${origin}/status/restart`, { method: "POST", headers: { ...ofToken, ...more }, body: "server=a" }).done()).status;
  const action = { "x-mcp-bridge-action": "restart" };
  assert.deepEqual([await restart({}), await restart({ ...action, origin: "http://127.0.0.1:1" }), await restart({ ...action, "sec-fetch-site": "same-site" }), child.alive], [403, 403, 403, true]);
  assert.equal(await restart({ ...action, origin }), 200);
  await Promise.all([child.gone(), members.a.next()]);

  run(home, "keys", "revoke", "ops");
  await until(async () => (await statuses([ofKey]))[0] === 403, "the cookie of a revoked key to stop working");
});
