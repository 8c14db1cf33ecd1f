// `keys`, and `--keys`.
import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { Children } from "../support/children.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { listOf } from "../support/merged.ts";
import { callTool, echo, initialize, modern, request, textOf } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { addKey, run } from "../support/team.ts";
import { until } from "../support/wait.ts";

const KEYS = ["--keys", "keys.json"];
const statusWith = async (url, headers) => (await post(url, initialize(), headers).done()).status;

test("a key is printed once, and the file is private and holds only its hash", async (t) => {
  const home = new Home(t);
  const key = run(home, "keys", "add", "ada", ...KEYS, "--expires", "2099-01-31");
  assert.match(key, /^mcpb_[\w-]{43}$/);
  const text = readFileSync(home.path("keys.json"), "utf8");
  assert.ok(!text.includes(key.slice(5)));
  assert.deepEqual([JSON.parse(text).version, statSync(home.path("keys.json")).mode & 0o777], [1, 0o600]);
  assert.match(run(home, "keys", "list", ...KEYS), /^NAME +CREATED +EXPIRES\nada +\S+Z +2099-01-31T00:00:00Z$/);
  for (const [args, cause] of [[["add", "ADA"], /ada has a key already/], [["add", "b", "--expires", "90"], /give it a unit/], [["add", "sub:1"], /name may have/], [["add", "b", "--expires", "2001-01-01"], /in the past/], [["revoke", "nobody"], /no key named nobody/]]) {
    const { code, stderr, stdout } = await runToEnd(t, ["keys", ...args, ...KEYS], home.options());
    assert.deepEqual([code, stdout], [2, ""]);
    assert.match(stderr, cause);
  }
});

test("commands that run at once lose no key", async (t) => {
  const home = new Home(t);
  await Promise.all(Array.from({ length: 12 }, (_, index) => runToEnd(t, ["keys", "add", `agent-${index}`, ...KEYS], home.options())));
  assert.equal(run(home, "keys", "list", ...KEYS).match(/^agent-/gm).length, 12);
});

test("a file that is damaged, or of a later version, is never overwritten, and stops the start with its line", async (t) => {
  for (const [text, cause] of [['{\n"format": "mcp-bridge-keys", "version": 1,\n"keys": [{"name": "a"}]}', /line 3: this key has no `sha256`/], ['{"format": "mcp-bridge-keys", "version": 2}', /version 2/]]) {
    const home = new Home(t, { "keys.json": text });
    for (const args of [["keys", "add", "b"], ["serve", "--demo", "--port", "0"]]) assert.match((await runToEnd(t, [...args, ...KEYS], home.options())).stderr, cause);
    assert.equal(readFileSync(home.path("keys.json"), "utf8"), text);
  }
});

for (const [kind, flags] of [["one server", (list) => ["--", ...list.members.a.command]], ["a merged list", () => ["--merge", "--servers", "list.json"]]]) {
  test(`with ${kind}, revoking a key ends its sessions, streams and calls, and nobody else's`, async (t) => {
    const list = await listOf(t, { a: { entry: { prefix: "" } } });
    const [leaving, staying] = [addKey(list.home, "leaving"), addKey(list.home, "staying")];
    const { url, bridge } = await serve(t, [...KEYS, "--api-key", "the-old-kind", ...flags(list)], list.home.options());
    const sessions = await Promise.all([leaving, staying].map((headers) => Session.open(url, { headers })));
    const streams = await Promise.all(sessions.map((session) => session.stream().opened()));
    const listen = await postModern(url, modern(request(1, "subscriptions/listen", { notifications: { toolsListChanged: true } })), leaving).opened();
    const open = postModern(url, modern(callTool(2, "work")), leaving);
    const child = await list.members.a.next();
    const work = await child.call("work");

    run(list.home, "keys", "revoke", "leaving", ...KEYS);
    await Promise.all([streams[0], listen, open].map((reply) => reply.done()));
    assert.equal((await child.next("notifications/cancelled")).params.requestId, work.id);
    await bridge.logged(/the key of leaving has been revoked/);
    assert.deepEqual([await statusWith(url, leaving), await statusWith(url, { "x-api-key": "the-old-kind" })], [401, 200]);
    assert.equal(textOf(await sessions[1].ask(echo(1, "on"))), "on");
    assert.deepEqual([streams[1].ended, streams[1].all], [false, []]);

    const again = addKey(list.home, "leaving");
    await until(async () => (await statusWith(url, again)) === 200, "the new key to work");
    assert.equal((await sessions[0].send(echo(2, "old session"), again).done()).status, 404);
  });
}

test("a key that expires ends its stream, and a wrong edit keeps the last good keys", async (t) => {
  const home = new Home(t);
  const lasting = addKey(home, "lasting");
  const { url, bridge } = await serve(t, [...KEYS, "--demo"], home.options());
  const brief = addKey(home, "brief", "--expires", "4s");
  await bridge.logged(/the key of brief is now accepted/);
  const stream = await (await Session.open(url, { headers: brief })).stream().opened();
  home.write({ "keys.json": '{"format": "mcp-bri' });
  await bridge.logged(/keys\.json, line 1: .*the keys stay as they are/);
  await stream.done();
  assert.deepEqual([await statusWith(url, brief), await statusWith(url, lasting), await statusWith(url, {})], [401, 200, 401]);
});

test("with every key revoked, the endpoint stays closed", async (t) => {
  const home = new Home(t);
  addKey(home, "only");
  run(home, "keys", "revoke", "only", ...KEYS);
  assert.equal(await statusWith((await serve(t, [...KEYS, "--demo"], home.options())).url, {}), 401);
});

for (const [flags, expected] of [[[], 429], [["--client-address-header", "X-Forwarded-For"], 401]]) {
  test(`with [${flags}], a wrong key from another forwarded address gets ${expected}`, async (t) => {
    const { url } = await serve(t, ["--demo", "--api-key", "the-right-key", "--rate-limit", "0.01", ...flags]);
    const guess = (forwarded) => statusWith(url, { "x-api-key": "wrong", "x-forwarded-for": forwarded });
    assert.deepEqual([await guess("192.0.2.1"), await guess("192.0.2.9, 192.0.2.1"), await guess("Zoë, 192.0.2.1"), await guess("192.0.2.2")], [401, 429, 429, expected]);
  });
}

test("a new certificate is served without a restart, and a key that does not fit keeps the old one", async (t) => {
  const [old, renewed] = [makeCertificates(t), makeCertificates(t)];
  const { origin, bridge } = await serve(t, ["--demo", "--tls-cert", old.certFile, "--tls-key", old.keyFile]);
  const isTrusted = (ca) => new Reply(`${origin}/health`, { ca, headers: { connection: "close" } }).done().then(() => true, () => false);
  writeFileSync(old.certFile, renewed.cert);
  await bridge.logged(/the certificate stays as it is/);
  assert.ok(await isTrusted(old.ca));
  writeFileSync(old.keyFile, renewed.key);
  await bridge.logged(/reloaded the certificate/);
  assert.ok(await isTrusted(renewed.ca));
});

test("a confined server that may write to the keys stops the start", async (t) => {
  const home = new Home(t);
  addKey(home, "one");
  const { command } = await Children.prepare(t);
  const { code, stderr } = await runToEnd(t, ["serve", "--port", "0", ...KEYS, "--sandbox", "--allow-write", ".", "--", ...command], home.options());
  assert.equal(code, 2);
  assert.match(stderr, /may write to keys\.json/);
});
