// An entry's own `sandbox`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { caller, greet, probe, site, without } from "../support/confined.ts";
import { Session } from "../support/http-client.ts";
import { Home } from "../support/server-lists.ts";

const FILES = { "a/note": "of a", "a/.env": "secret-1", "a/keys/one": "secret-1", "a/.git/hooks/hook": "a hook", "b/note": "of b" };

function entry(sandbox, sandboxEnabled = true) {
  const [command, ...args] = probe();
  return { command, args, sandboxEnabled, sandbox };
}

const listOf = (t, servers, more) => new Home(t, { ...FILES, "list.json": { servers, ...more } });
const start = (t, home, verb = "connect", flags = []) => greet(t, [verb, "--servers", "list.json", ...flags], home.options());
const each = async (call, tool, ...paths) => await Promise.all(paths.map((path) => call(tool, path)));

test("under serve each entry has its own grants, and one whose rule cannot be enforced stops alone", async (t) => {
  const home = listOf(t, {
    a: entry({ filesystem: { allowWrite: ["${workspaceFolder}/a"] } }),
    b: entry({ Filesystem: { AllowRead: ["~/b"] } }),
    free: entry({ filesystem: { denyRead: ["**/note"] } }, false),
    odd: entry({ filesystem: { denyRead: ["**/note"] } }),
  });
  const { origin, bridge } = await serve(t, ["--servers", "list.json"], home.options());
  const [a, b, free] = await Promise.all(["a", "b", "free"].map(async (name) => caller(await Session.open(`${origin}/servers/${name}/mcp`))));
  assert.deepEqual(await each(a, "read", "a/note", "b/note"), ["of a", "ENOENT"]);
  assert.deepEqual(await each(b, "read", "a/note", "b/note"), ["ENOENT", "of b"]);
  assert.deepEqual([await a("write", "a/new"), await b("write", "b/new")], ["done", "EROFS"]);
  assert.deepEqual(await each(free, "read", "a/note", "b/note"), ["of a", "of b"]);
  await bridge.logged(/is not confined: its entry has `sandbox` rules, but no `sandboxEnabled`/);
  await bridge.logged(/odd.*line \d+: the sandbox rule `denyRead` cannot be enforced: a path cannot be a pattern/);
});

for (const verb of ["connect", "stdio"]) {
  test(`under ${verb}, what is denied within a grant cannot be read, changed or moved aside`, async (t) => {
    const filesystem = { allowWrite: ["a", "b"], denyRead: ["a/.env", "a/keys", "~/.ssh"], denyWrite: ["a/.git/hooks", "b"] };
    const { call } = await start(t, listOf(t, { one: entry({ filesystem }) }), verb);
    assert.deepEqual(await each(call, "read", "a/.env", "a/keys/one", "a/.git/hooks/hook", "b/note"), ["EACCES", "EACCES", "a hook", "of b"]);
    assert.deepEqual(await each(call, "write", "a/.git/hooks/hook", "b/note", "a/.git/config"), ["EROFS", "EROFS", "done"]);
    assert.deepEqual(await each(call, "rename", "a/.env", "a/keys", "a/.git/hooks", "a/.git"), Array(4).fill("EBUSY"));
  });
}

test("the file's own `sandbox` serves an entry that has none, a domain has every port, and a denied one wins", async (t) => {
  const { port, origin } = await site(t);
  const sandbox = { network: { allowedDomains: ["localhost", "127.0.0.1"], deniedDomains: ["localhost"], allowLocalBinding: false } };
  const { call } = await start(t, listOf(t, { one: entry(undefined) }, { sandbox }));
  assert.equal(await call("fetch", origin), "a page");
  for (const name of ["localhost", "LOCALHOST."]) assert.match(await call("fetch", `http://${name}:${port}`), /^403.*deniedDomains/);
});

test("--sandbox makes an entry's rules count, and the flags are their ceiling", async (t) => {
  const [open, closed] = [await site(t), await site(t)];
  const home = listOf(t, { one: entry({ filesystem: { allowWrite: ["."] }, network: { allowedDomains: ["127.0.0.1", "localhost"] } }, false) });
  const flags = ["--sandbox", "--allow-write", "a/keys", "--allow-read", "b", "--allow-net", `127.0.0.1:${open.port}`];
  const { call, bridge } = await start(t, home, "connect", flags);
  assert.deepEqual(await each(call, "write", "a/keys/new", "b/note"), ["done", "EROFS"]);
  assert.deepEqual(await each(call, "read", "a/note", "b/note"), ["ENOENT", "of b"]);
  const replies = await each(call, "fetch", open.origin, closed.origin, `http://localhost:${open.port}`);
  assert.deepEqual(replies.map((reply) => reply.slice(0, 3)), ["a p", "403", "403"]);
  await bridge.logged(/grants localhost, which the --allow flags cut down/);
});

test("a ceiling that lies within an exception does not undo it", async (t) => {
  const home = listOf(t, { one: entry({ filesystem: { allowWrite: ["."], denyRead: ["b"], denyWrite: ["a"] } }) });
  const { call } = await start(t, home, "connect", ["--allow-read", "b/note", "--allow-write", "a/keys"]);
  assert.deepEqual([await call("read", "b/note"), await call("write", "a/keys/one")], ["ENOENT", "EROFS"]);
});

test("a ceiling grants nothing that the entry does not ask for", async (t) => {
  const { call } = await start(t, listOf(t, { one: entry({ filesystem: { allowRead: ["a"] } }) }), "connect", ["--allow-write", "."]);
  assert.deepEqual([await call("read", "a/note"), await call("write", "a/note"), await call("read", "b/note")], ["of a", "EROFS", "ENOENT"]);
});

for (const [sandbox, cause, launcher] of [
  [{ filesystem: { allowWrite: ["a"], denyWrite: ["a/absent"] } }, /`denyWrite` cannot be enforced.*does not exist yet/],
  [{ filesystem: { allowWrite: ["absent"] } }, /`allowWrite` cannot be granted/],
  [{ network: { allowedDomains: ["*"] } }, /`allowedDomains` cannot be enforced/],
  [{ network: { allowedDomains: [":443"], deniedDomains: ["a.test"] } }, /`deniedDomains` cannot be enforced/],
  [{ ignoreViolations: { "*": ["/usr"] } }, /`ignoreViolations` cannot be enforced/],
  [{ filesystem: { allowWrite: ["a"], denyRead: ["a/.env"] } }, /`denyRead`.*cannot be enforced.*user namespace/, without("unshare")],
]) {
  test(`${JSON.stringify(sandbox)} stops its server${launcher ? " where there are no namespaces" : ""}`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["connect", "--servers", "list.json"], { ...listOf(t, { one: entry(sandbox) }).options(), launcher });
    assert.equal(code, 1);
    assert.match(stderr, cause);
  });
}

test("connect refuses the sandbox's flags beside a URL", async (t) => {
  const { code, stderr } = await runToEnd(t, ["connect", "--sandbox", (await site(t)).origin]);
  assert.deepEqual([code, /a URL cannot be confined/.test(stderr)], [2, true]);
});
