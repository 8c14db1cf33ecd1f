// Each package, installed outside the checkout.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { assertBridges, dist, NATIVE, packed, PYTHON, ROOT, run } from "./packed.ts";

test("the archive holds the binary, its core, the WIT, completions, man pages and the licences", async (t) => {
  const folder = scratchDir(t);
  run("tar", ["-xzf", packed(new RegExp(`${NATIVE}\\.tar\\.gz$`)), "-C", folder, "--strip-components=1"]);
  const read = (file) => readFileSync(join(folder, file), "utf8");
  for (const file of ["LICENSE", "wit/core.wit", "wit/plugin/plugin.wit"]) assert.equal(read(file), readFileSync(join(ROOT, file), "utf8"));
  assert.match(read("completions/_mcp-bridge-host"), /^#compdef mcp-bridge-host/);
  for (const [page, word] of [["mcp-bridge-host", "doctor"], ["mcp-bridge-host-serve", "serve [OPTIONS] [COMMAND]"], ["mcp-bridge-host-keys-add", "Show the version"]]) {
    const { stdout, stderr } = spawnSync("groff", ["-man", "-Tascii", "-P-cbou", "-rLL=999n", join(folder, `man/man1/${page}.1`)], { encoding: "utf8" });
    assert.ok(stdout.includes(word) && !stderr, stderr);
    assert.doesNotMatch(stdout, /^ {7}--\S+( [<[].*)?\n\n/m, "a flag has no description");
  }
  // A library of the host, one of the core, one that carries another's code, and one that only the build uses.
  const has = (text) => read("LICENSES.txt").includes(text);
  assert.deepEqual(["\nwasmtime v", "\nchacha20poly1305 v", "Mozilla Public License Version 2.0", "BoringSSL", "\nclap_derive v"].map(has), [true, true, true, true, false]);
  const binary = join(folder, "mcp-bridge-host");
  await assertBridges(t, [binary]);
  await assertBridges(t, ["env", `MCP_BRIDGE_CACHE_DIR=${folder}`, binary, "run", join(folder, "bridge.wasm")]);
});

test("no link leads nowhere, in the archive's manual or on the page that npm shows", (t) => {
  const cwd = scratchDir(t);
  run("tar", ["-xzf", packed(new RegExp(`${NATIVE}\\.tar\\.gz$`)), "--strip-components=1"], { cwd });
  run("tar", ["-xzf", packed(/^mcp-bridge-host-[\d.]+\.tgz$/)], { cwd });
  const pages = readdirSync(cwd, { recursive: true }).filter((file) => file.endsWith(".md"));
  assert.ok(pages.includes("docs/edge.md") && pages.includes("package/README.md"));
  const { status, stdout } = spawnSync(process.execPath, [join(ROOT, "tests/lint/links.ts"), ...pages], { cwd, encoding: "utf8" });
  assert.equal(status, 0, stdout);
});

test("every package has its checksum, and Windows gets a zip file and its own wheel", () => {
  const checked = run("sha256sum", ["--check", "SHA256SUMS"], { cwd: dist }).match(/^\S+(?=: OK$)/gm);
  assert.deepEqual(checked.sort(), readdirSync(dist).filter((name) => name.startsWith("mcp")).sort());
  for (const kind of [/windows-msvc\.zip$/, /win_amd64\.whl$/]) assert.match(run(PYTHON, ["-m", "zipfile", "--list", packed(kind)]), /\/mcp-bridge-host\.exe /);
});

/** Offers the npm packages as a registry does, and gives the flags that lead npm there. */
async function npmRegistry(t) {
  const files = readdirSync(dist).filter((name) => name.endsWith(".tgz"));
  const manifests = files.map((file) => ({ file, ...JSON.parse(run("tar", ["-xzOf", join(dist, file), "package/package.json"])) }));
  assert.ok(manifests.every(({ scripts }) => !scripts));
  const server = createServer(({ url, headers }, response) => {
    const found = manifests.find(({ name, file }) => [name, file].includes(url.slice(1)));
    if (!found) return response.writeHead(404).end();
    const { name, version, file } = found;
    const versions = { [version]: { ...found, dist: { tarball: `http://${headers.host}/${file}` } } };
    response.end(url.endsWith(".tgz") ? readFileSync(join(dist, file)) : JSON.stringify({ name, "dist-tags": { latest: version }, versions }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return ["--registry", `http://127.0.0.1:${server.address().port}`, "--noproxy=127.0.0.1", "--no-audit", "--no-update-notifier", "--ignore-scripts"];
}

test("npx fetches only this machine's binary, and runs it", async (t) => {
  const cache = scratchDir(t);
  await assertBridges(t, ["env", "-C", cache, "npx", "--yes", "--cache", cache, ...(await npmRegistry(t)), "mcp-bridge-host"]);
  const modules = join(cache, "_npx", readdirSync(join(cache, "_npx"))[0], "node_modules");
  const own = `mcp-bridge-host-linux-${process.arch}`;
  assert.deepEqual(readdirSync(modules).filter((name) => name[0] !== "."), ["mcp-bridge-host", own]);
  const command = join(modules, ".bin/mcp-bridge-host");

  await t.test("the binary takes Node's place", async (t) => {
    const { pid } = await assertBridges(t, [command]);
    assert.equal(readlinkSync(`/proc/${pid}/exe`), join(modules, own, "mcp-bridge-host"));
  });
  await t.test("an older Node stays as its parent, and passes on signals and the exit code", async (t) => {
    const older = [process.execPath, "--require", scratchFile(t, "delete process.execve"), command];
    await assertBridges(t, older);
    const server = 'trap "exit 7" TERM; kill $LAUNCHER; while :; do sleep 0.1; done';
    assert.equal(spawnSync("sh", ["-c", 'export LAUNCHER=$$; exec "$@"', "sh", ...older, "stdio", "sh", "-c", server], { stdio: "ignore" }).status, 7);
  });
  await t.test("install warns that the cache may be cleared", () => {
    assert.match(spawnSync(command, ["install", "cursor", "--dry-run", "--", "stdio", "cat"], { encoding: "utf8" }).stderr, /cache of npx or uvx/);
  });
  await t.test("with no binary, the command names the package that is missing", () => {
    const { status, stderr } = spawnSync(process.execPath, [join(ROOT, "packaging/launcher.cjs")], { encoding: "utf8" });
    assert.ok(status === 1 && stderr.includes(`${own} is not installed`), stderr);
  });
});

test("uvx chooses this machine's wheel, and runs it", async (t) => {
  const uvx = [PYTHON, "-m", "uv", "tool", "run", "--offline", "--no-index", "--cache-dir", scratchDir(t), "--python", PYTHON];
  await assertBridges(t, ["env", "-C", scratchDir(t), ...uvx, "--find-links", dist, "mcp-bridge-host"]);
});

test("pip does so too", async (t) => {
  const folder = scratchDir(t);
  run(PYTHON, ["-m", "pip", "install", "--quiet", "--no-index", "--find-links", dist, "--target", folder, "mcp-bridge-host"], { stdio: "pipe" });
  await assertBridges(t, [join(folder, "bin/mcp-bridge-host")]);
});
