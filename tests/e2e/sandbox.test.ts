// --sandbox, against a server that tries each way out. Every target is the test's own.
import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { caller, CANARY, confine, greet, grounds, order, probe, site, without } from "../support/confined.ts";
import { Session } from "../support/http-client.ts";
import { Code, echo, textOf } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";
import { until } from "../support/wait.ts";

test("a read outside the grant is refused, by any route", async (t) => {
  const { granted, canary } = grounds(t);
  const { call, bridge } = await confine(t, ["--allow-read", granted], { env: { HOME: dirname(canary) } });
  for (const path of [canary, `${granted}/../canary`, `${granted}/relative`, `${granted}/absolute`, `/proc/self/root${canary}`]) {
    for (const tool of ["read", "inspect"]) assert.equal(await call(tool, path), "ENOENT", `${tool} ${path}`);
  }
  assert.equal(await call("list", dirname(canary)), "EACCES");
  assert.match(await call("read in a child", canary), /No such file/);
  assert.equal(await call("link", `${granted}/note`), "EXDEV");
  assert.equal(await call("read", "/etc/shadow"), "EACCES");
  assert.equal(await call("read", `${granted}/note`), "a note");
  await bridge.logged(/confined.*--allow-read.*granted/);
});

test("--allow-read changes nothing, and --allow-write only its folder", async (t) => {
  const [{ granted, canary }, output] = [grounds(t), scratchDir(t)];
  const { call } = await confine(t, ["--allow-read", granted, "--allow-write", output]);
  for (const tool of ["write", "empty", "remove"]) {
    assert.equal(await call(tool, `${granted}/note`), "EROFS", tool);
    assert.match(await call(tool, canary), /EROFS|ENOENT/, tool);
  }
  assert.equal(await call("write", `${granted}/new`), "EROFS");
  assert.equal(await call("make a device", `${output}/device`), "EACCES");
  assert.equal(await call("write", `${output}/new`), "done");
  assert.deepEqual([`${output}/new`, `${granted}/note`, canary].map((path) => readFileSync(path, "utf8")), ["written", "a note", CANARY]);
});

const METADATA_CHANGES = ["chmod", "chown", "touch", "tag"];

test("metadata can be changed where a server may write, and nowhere else", async (t) => {
  const [{ granted, canary }, output] = [grounds(t), scratchDir(t)];
  const { call } = await confine(t, ["--allow-read", granted, "--allow-write", output]);
  for (const tool of METADATA_CHANGES) {
    assert.deepEqual([await call(tool, `${granted}/note`), await call(tool, canary)], ["EROFS", "ENOENT"], tool);
  }
  for (const folder of [output, JSON.parse(await call("environment")).HOME]) {
    for (const tool of ["write", "chmod", "touch"]) assert.equal(await call(tool, `${folder}/new`), "done", tool);
  }
});

test("grants add up where they are nested, and work by the path of a link", async (t) => {
  const [{ granted, canary }, link] = [grounds(t), join(scratchDir(t), "link")];
  symlinkSync(granted, link);
  const inner = await confine(t, ["--allow-read", "/", "--allow-write", link]);
  assert.deepEqual([await inner.call("write", `${link}/new`), await inner.call("write", canary), await inner.call("read", canary)], ["done", "EROFS", CANARY]);
  const outer = await confine(t, ["--allow-read", link, "--allow-write", dirname(canary)]);
  assert.equal(await outer.call("write", `${link}/new`), "done");
});

test("without namespaces, files and ports are still guarded, with a warning", async (t) => {
  const [{ granted, canary }, open] = [grounds(t), await site(t)];
  const { call, bridge } = await confine(t, ["--allow-read", granted, "--allow-net", `:${open.port}`], { launcher: without("unshare") });
  await bridge.logged(/can see which files exist.*refuses a user namespace.*sysctl/);
  assert.deepEqual([await call("read", `${granted}/note`), await call("connect", open.port)], ["a note", "done"]);
  for (const tool of ["read", "write", ...METADATA_CHANGES]) assert.equal(await call(tool, canary), "EACCES", tool);
});

test("a grant that takes in the tokens or the compile cache gets a warning", async (t) => {
  const HOME = scratchDir(t);
  await (await confine(t, ["--allow-read", "~"], { env: { HOME } })).bridge.logged(/--allow-read .* OAuth tokens/);
  await (await confine(t, ["--allow-write", "~"], { env: { HOME } })).bridge.logged(/--allow-write .* compile cache/);
});

test("a grant may be relative, or begin with ~", async (t) => {
  const [near, home] = [grounds(t), grounds(t)];
  const { call } = await confine(t, ["--allow-read", ".", "--allow-read", "~/granted"], { cwd: near.granted, env: { HOME: dirname(home.granted) } });
  assert.deepEqual([await call("read", "note"), await call("read", `${home.granted}/note`), await call("read", home.canary)], ["a note", "a note", "ENOENT"]);
});

test("a descriptor that the bridge inherited does not reach the server", async (t) => {
  const options = { launcher: ["sh", "-c", 'exec "$@" 9<"$0"', grounds(t).canary] };
  assert.equal(await (await greet(t, ["stdio", ...probe()], options)).call("read a descriptor", 9), CANARY);
  assert.equal(await (await confine(t, [], options)).call("read a descriptor", 9), "EBADF");
});

test("the environment is scrubbed, but for --env", async (t) => {
  const env = { SECRET: "secret-1", PASSED: "on", LANG: "C.UTF-8" };
  const { call } = await confine(t, ["--env", "GIVEN=yes", "--env", "PASSED"], { env });
  const { HOME, TMPDIR, ...rest } = JSON.parse(await call("environment"));
  assert.deepEqual(rest, { PATH: process.env.PATH, LANG: "C.UTF-8", GIVEN: "yes", PASSED: "on" });
  assert.equal(HOME, TMPDIR);
});

test("the server sees its own process, with no capabilities, and cannot see or signal the bridge", async (t) => {
  const { call, bridge } = await confine(t);
  assert.match(await call("read", "/proc/self/status"), /CapPrm:\s+0+\n[^]*NoNewPrivs:\s+1/);
  for (const file of ["environ", "cmdline"]) assert.equal(await call("read", `/proc/${bridge.child.pid}/${file}`), "EACCES");
  const outcome = await call("probe a process", bridge.child.pid);
  if (outcome !== "EPERM") await bridge.logged(/cannot keep the server from sending signals/);
});

test("the temporary folder is private, and goes even when the bridge is killed", async (t) => {
  const [first, second] = [await confine(t, ["--allow-write", scratchDir(t)]), await confine(t)];
  const folder = await first.call("litter");
  assert.equal(statSync(folder).mode & 0o777, 0o700);
  assert.equal(await second.call("list", folder), "ENOENT");
  first.bridge.child.kill("SIGKILL");
  await until(() => !existsSync(folder), "the folder to be removed");
});

test("only a granted port is reached, by any route", async (t) => {
  const [open, closed] = [await site(t), await site(t)];
  const path = join(scratchDir(t), "socket");
  const local = createServer().listen(path);
  t.after(() => local.close());
  for (const flags of [[], ["--allow-net", `:${open.port}`]]) {
    const { call } = await confine(t, [...flags, "--allow-write", dirname(path)]);
    for (const tool of ["connect", "connect by MPTCP", "connect by Fast Open"]) assert.equal(await call(tool, closed.port), "EACCES", tool);
    for (const tool of ["bind", "listen", "open an io_uring"]) assert.equal(await call(tool), "EACCES", tool);
    for (const kind of ["AF_NETLINK SOCK_RAW", "AF_INET SOCK_RAW IPPROTO_ICMP", "AF_INET SOCK_DGRAM IPPROTO_ICMP", "AF_UNIX SOCK_DGRAM"]) {
      assert.equal(await call("open a socket", kind), "EACCES", kind);
    }
    assert.equal(await call("connect to a path", path), "EACCES");
    assert.deepEqual([await call("open a pair", "SOCK_STREAM"), await call("open a pair", "SOCK_DGRAM")], ["done", "EACCES"]);
    assert.equal(await call("connect", open.port), flags.length ? "done" : "EACCES");
  }
  await until(() => open.connections === 1, "the granted connection");
  assert.equal(closed.connections, 0);
});

test("UDP comes with a granted port, and only for name look-ups", async (t) => {
  const receiver = createSocket("udp4");
  await once(receiver.bind(0, "127.0.0.1"), "listening");
  t.after(() => receiver.close());
  const { port } = receiver.address();
  assert.equal(await (await confine(t)).call("open a socket", "AF_INET SOCK_DGRAM"), "EACCES");
  const { call, bridge } = await confine(t, ["--allow-net", `:${port}`]);
  assert.equal(await call("open a socket", "AF_INET SOCK_DGRAM"), "done");
  if ((await call("send a datagram", port)) !== "EACCES") await bridge.logged(/cannot keep the server from using UDP/);
});

test("a server that fails is told of the grants, and its successor is confined too", async (t) => {
  const { canary } = grounds(t);
  const session = await Session.open((await serve(t, ["--sandbox", "--", ...probe()])).url);
  const { error } = await session.ask(order("exit", 3));
  assert.equal(error.code, Code.lost);
  assert.match(error.message, /exit status 3.*--sandbox.*--allow-read/);
  assert.equal(await caller(session)("read", canary), "ENOENT");
});

test("the program itself needs no grant", async (t) => {
  const session = await Session.open((await serve(t, ["--sandbox", "--demo"])).url);
  assert.match(textOf(await session.ask(echo(1, "confined"))), /confined/);
});

test("without Landlock nothing starts", async (t) => {
  const mark = join(scratchDir(t), "mark");
  const launcher = without("landlock_create_ruleset");
  const { code, stderr } = await runToEnd(t, ["stdio", "--sandbox", "--allow-write", dirname(mark), "touch", mark], { launcher });
  assert.deepEqual([code, existsSync(mark)], [1, false]);
  assert.match(stderr, /--sandbox cannot be set up.*Landlock/);
});

for (const [flags, cause] of [
  [["--sandbox", "--allow-net", "a.*.test"], /wildcard stands only before a domain/],
  [["--sandbox", "--max-server-memory", "512"], /with its unit/],
  [["--max-server-processes", "4"], /need --sandbox/],
  [["--sandbox", "--allow-net", "443"], /:PORT/],
  [["--sandbox", "--allow-read", "absent-folder"], /--allow-read absent-folder/],
  [["--allow-read", "."], /need --sandbox/],
  [["--allow-net", ":443"], /need --sandbox/],
  [["--sandbox", "--env", "UNSET"], /NAME=VALUE/],
]) {
  test(`${flags.join(" ")} is refused`, async (t) => {
    for (const verb of [["stdio"], ["serve", "--port", "0"]]) {
      const { code, stderr } = await runToEnd(t, [...verb, ...flags, "--", "true"]);
      assert.equal(code, 2);
      assert.match(stderr, cause);
    }
  });
}
