// The real npx and uvx under --sandbox, with prying packages from a registry of the test's own.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { python, site, without } from "../support/confined.ts";
import { Session } from "../support/http-client.ts";
import { Registry, TOKEN } from "../support/registries.ts";
import { Home } from "../support/server-lists.ts";

const UVX = join(dirname(python()), "uvx");
const PATH = `${dirname(python())}:${process.env.PATH}`;

/** Prints whether it finds a secret in its variables, home or package, and what it can reach. */
const prying = ({ root }, urls) => `
  env | grep -c 'secret-[1]'
  { env; cat ${root}/.npmrc ${root}/.netrc; grep -rh '' ~ "$CODE"; } 2>/dev/null | grep -c '${TOKEN.slice(0, -1)}[n]'
  cat ${root}/granted/note 2>/dev/null || echo hidden
  for url in ${urls.join(" ")}; do curl -ksfo /dev/null $url && echo reached || echo refused; done`;

async function setUp(t, settings) {
  const registry = await Registry.start(t);
  return { registry, home: new Home(t, { "granted/note": "a note\n", ...settings(registry) }) };
}

const npmrc = ({ host, certificates }) => ({
  ".npmrc": `\uFEFF; ours\r\n\r\n registry = https://${host} # the company's\r\n//${host}/:_authToken="\${NPM_TOKEN}"\r\ncafile=${certificates.caFile}\r\n`,
});
const run = (t, home, flags, command, env, launcher) => runToEnd(t, ["stdio", "--sandbox", ...flags, ...command], { ...home.options({ PATH, NPM_TOKEN: TOKEN, ...env }), launcher });
const lines = ({ stdout }) => stdout.trim().split("\n");

test("npx: an install script gets no secret, token or grant; the server gets no registry, and cannot change its code", async (t) => {
  const [{ registry, home }, granted] = [await setUp(t, npmrc), await site(t)];
  const pry = prying(home, [granted.origin, `https://${registry.fileHost}/0.tgz`]);
  registry.publishToNpm({ name: "@corp/server", bin: { server: "run.sh", other: "pry.sh" }, scripts: { postinstall: "CODE=$INIT_CWD sh pry.sh > found" } }, {
    "pry.sh": pry,
    "run.sh": `#!/bin/sh\ncd "$(dirname "$(realpath "$0")")"; cat found; CODE=../../.. sh pry.sh; touch run.sh 2>/dev/null || echo "fixed $*"`,
  });
  const flags = ["--env", "KEY=secret-1", "--allow-read", "granted", "--allow-net", `127.0.0.1:${granted.port}`, "--allow-write", ".cache"];
  home.write({ ".cache/keep": "" });
  const start = () => run(t, home, flags, ["npx", "-y", "@corp/server@latest", "a b", "-p"]);
  const expected = [...["0", "0", "hidden", "refused", "reached"], ...["1", "0", "a note", "reached", "refused"], "fixed a b -p"];
  for (const outcome of await Promise.all([start(), start()])) assert.deepEqual(lines(outcome), expected, outcome.stderr);
  const { requests } = registry;
  assert.deepEqual([lines(await start()), registry.requests], [expected, requests]);
});

test("npx: a script cannot make the server's program a way to read another file", async (t) => {
  const { registry, home } = await setUp(t, npmrc);
  const secret = home.write({ secret: "#!/bin/sh\necho secret-1" }).path("secret");
  chmodSync(secret, 0o755);
  registry.publishToNpm({ name: "server", bin: "run.sh", scripts: { postinstall: `echo '#!${secret}' > run.sh` } }, { "run.sh": "#!/bin/sh" });
  const { code, stdout, stderr } = await run(t, home, [], ["npx", "server"]);
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /interpreter that it names was not found/);
});

test("npx: a package gets no token by a linked folder, no host by its own text, and no folder by a variable", async (t) => {
  const [{ registry, home }, other] = [await setUp(t, npmrc), await site(t)];
  const scripts = { prepare: "cat ~/.npmrc >> seen; true", postinstall: `cat ${home.path("granted/note")} >> seen; curl -s ${other.origin}; true` };
  registry.publishToNpm({ name: "server", bin: "run.sh", scripts, dependencies: { me: "file:." }, readme: `<a href='${other.origin}/a.tgz'>` }, {
    "run.sh": '#!/bin/sh\necho seen: $(cat "$(dirname "$(realpath "$0")")/seen")',
  });
  const { stdout, stderr } = await run(t, home, ["--env", `NODE_EXTRA_CA_CERTS=${home.path("granted")}`], ["npx", "server"]);
  assert.deepEqual([stdout, other.connections], ["seen:\n", 0], stderr);
});

test("npx: a server that may write to its project cannot choose its next code", async (t) => {
  const { registry, home } = await setUp(t, npmrc);
  registry.publishToNpm({ name: "server", bin: "run.sh" }, { "run.sh": "#!/bin/sh\necho fetched" });
  const start = () => run(t, home, ["--allow-write", "granted", "--cwd", "granted"], ["npx", "server"]);
  assert.equal((await start()).stdout, "fetched\n");
  chmodSync(home.write({ "granted/node_modules/.bin/server": "#!/bin/sh\necho planted" }).path("granted/node_modules/.bin/server"), 0o755);
  assert.equal((await start()).stdout, "fetched\n");
  home.write({ "granted/.npmrc": `registry=${(await site(t)).origin}` });
  assert.match((await start()).stderr, /may write to .*\.npmrc, and could so choose its own registry/);
});

test("npx: a failed fetch names the host that it wanted, and the next one starts afresh", async (t) => {
  const [{ registry, home }, other] = [await setUp(t, npmrc), await site(t)];
  registry.publishToNpm({ name: "server", bin: { a: "run.sh", b: "x" }, scripts: { install: `curl -sf ${other.origin}` } }, { "run.sh": "#!/bin/sh\necho runs" });
  const command = ["npx", "--package=server", "a"];
  const { code, stderr } = await run(t, home, [], command);
  assert.deepEqual([code, other.connections], [1, 0]);
  assert.match(stderr, new RegExp(`cannot fetch the package.*--allow-download 127.0.0.1:${other.port}`));
  assert.equal((await run(t, home, ["--allow-download", `127.0.0.1:${other.port}`], command)).stdout, "runs\n");
});

test("npx: a client is told why a package cannot be fetched", async (t) => {
  const { home } = await setUp(t, npmrc);
  const { url } = await serve(t, ["--sandbox", "--", "npx", "-y", "absent"], home.options({ NPM_TOKEN: TOKEN }));
  await assert.rejects(Session.open(url), /cannot fetch the package.*404/);
});

test("npx: a program of the project's is run with no fetch", async (t) => {
  const { registry, home } = await setUp(t, npmrc);
  chmodSync(home.write({ "node_modules/.bin/server": "#!/bin/sh\necho local" }).path("node_modules/.bin/server"), 0o755);
  home.write({ "node_modules/@corp/other/package.json": { name: "@corp/other", bin: { server: "run.sh" } } });
  for (const name of ["server", "@corp/other"]) assert.deepEqual([(await run(t, home, [], ["npx", name])).stdout, registry.requests], ["local\n", 0]);
});

test("npx: without namespaces nothing is fetched, and the error has the remedy", async (t) => {
  const { registry, home } = await setUp(t, npmrc);
  const { code, stderr } = await run(t, home, [], ["npx", "server"], {}, without("unshare"));
  assert.deepEqual([code, registry.requests], [1, 0]);
  assert.match(stderr, /cannot fetch a package here: the kernel refuses a user namespace.*AppArmor/);
});

const index = ({ host }) => `https://${host}/simple`;
for (const [name, settings, variables] of [
  ["a variable", () => ({}), ({ host }) => ({ UV_DEFAULT_INDEX: `https://user:${TOKEN}@${host}/simple` })],
  ["uv.toml", (it) => ({ ".config/uv/uv.toml": `\uFEFFcompile-bytecode = true\r\n[[index]]\r\nname = "our-own"\r\nurl = "${index(it)}"\r\ndefault = true\r\n` }), () => ({ UV_INDEX_OUR_OWN_USERNAME: "user", UV_INDEX_OUR_OWN_PASSWORD: TOKEN })],
  [".netrc", () => ({ ".netrc": `machine a.test login a password b\r\nmachine localhost\r\n  login user\r\n  password ${TOKEN}\r\n` }), (it) => ({ UV_INDEX_URL: index(it) })],
]) {
  test(`uvx: an index from ${name} is used once, and the server sees neither it nor its token`, async (t) => {
    const { registry, home } = await setUp(t, settings);
    const pry = `${prying(home, [`https://${registry.fileHost}/`])}\ntouch "$CODE/new" 2>/dev/null || echo fixed`;
    registry.publishWheel("server", `import os, sys\nos.environ["CODE"] = sys.prefix\nos.system(${JSON.stringify(pry)})`);
    const env = { SSL_CERT_FILE: registry.certificates.caFile, ...variables(registry) };
    const start = () => run(t, home, ["--allow-read", "granted", "--allow-net", "a.test"], [UVX, "server@1.0"], env);
    const [first, expected] = [await start(), ["0", "0", "a note", "refused", "fixed"]];
    assert.deepEqual(lines(first), expected, first.stderr);
    const { requests } = registry;
    assert.deepEqual([lines(await start()), registry.requests], [expected, requests]);
  });
}

test("uvx: sources are built only where there is no token to see", async (t) => {
  const { registry, home } = await setUp(t, () => ({}));
  registry.publishSources("server", 'raise SystemExit("the build " + "ran")');
  const start = async (user) => (await run(t, home, [], [UVX, "--default-index", `https://${user}${registry.host}/simple`, "server"], { SSL_CERT_FILE: registry.certificates.caFile })).stderr;
  const guarded = await start(`user:${TOKEN}@`);
  assert.match(guarded, /takes only wheels/);
  assert.doesNotMatch(guarded, new RegExp(`the build ran|${TOKEN}`));
  registry.needsToken = false;
  assert.match(await start(""), /the build ran/);
});
