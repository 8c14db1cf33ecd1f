// packaging/Containerfile under buildah. No registry is asked: the base is a stand-in, made of this system's libraries.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { BRIDGE } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { freePort, SECRET } from "../support/edge.ts";
import { Remote } from "../support/remote.ts";
import { Home } from "../support/server-lists.ts";
import { connectCaller, ERAS } from "./clients.ts";
import { ROOT, run, start } from "./programs.ts";

const [NATIVE, FOREIGN] = process.arch === "arm64" ? ["arm64", "amd64"] : ["amd64", "arm64"];
const LICENCES = "the licences\n";
const FOREIGN_BINARY = "the other processor's binary\n";

const certificates = makeCertificates({ after });
const home = new Home({ after }, {
  "base/Containerfile": "FROM scratch\nCOPY root /\n",
  "base/root/etc/ssl/certs/ca-certificates.crt": certificates.ca,
  "context/LICENSES.txt": LICENCES,
  [`context/linux-${FOREIGN}/mcp-bridge-host`]: FOREIGN_BINARY,
  // Not executable, like a file that has been through a zip archive.
  [`context/linux-${NATIVE}/mcp-bridge-host`]: readFileSync(BRIDGE),
});
const place = { cwd: home.root, env: { HOME: home.root, TMPDIR: home.root, BUILDAH_ISOLATION: "chroot" } };
const BUILDAH = ["buildah", "--storage-driver=vfs", `--root=${home.path("store")}`, `--runroot=${home.path("run")}`];
const buildah = async (...args) => (await run([...BUILDAH, ...args], place)).stdout.trim();

before(async () => {
  for (const library of (await run(["ldd", BRIDGE], place)).stdout.match(/(?<=\s)\/\S+/g)) {
    home.write({ [`base/root${library}`]: readFileSync(library) });
    chmodSync(home.path(`base/root${library}`), 0o755);
  }
});

/** Builds the image, and gives a container of it. */
async function build(arch) {
  const flags = ["--pull-never", `--platform=linux/${arch}`];
  await buildah("build", ...flags, `--tag=base-${arch}`, "base");
  await buildah("build", ...flags, `--tag=bridge-${arch}`, `--build-arg=BASE=localhost/base-${arch}`, `--file=${join(ROOT, "packaging/Containerfile")}`, "context");
  const { architecture, config } = JSON.parse(await buildah("inspect", "--type=image", `bridge-${arch}`)).OCIv1;
  assert.equal(architecture, arch);
  const container = await buildah("from", ...flags, `localhost/bridge-${arch}`);
  return { container, config, root: await buildah("mount", container) };
}

test("the image's own command serves both eras, not as root, and trusts the base's certificates", async (t) => {
  const { container, config } = await build(NATIVE);
  const remote = await Remote.start(t, { tls: certificates });
  const [port, key] = [await freePort(), randomUUID()];
  const variables = Object.entries({ PORT: port, TARGET_URL: remote.url, MCP_BRIDGE_API_KEY: key, MCP_BRIDGE_SECRET: SECRET });
  // `buildah run` takes the image's user, but has to be told its command.
  const command = [...config.Entrypoint, ...config.Cmd];
  const bridge = await start(t, [...BUILDAH, "run", ...variables.map(([name, value]) => `--env=${name}=${value}`), container, "--", ...command], place, "SIGTERM");
  await bridge.until((output) => output.includes(`listening on http://0.0.0.0:${port}/mcp`), "the bridge to listen");
  for (const revision of ERAS) {
    const caller = await connectCaller(t, revision, `http://127.0.0.1:${port}/mcp`, { "X-API-Key": key });
    assert.equal(await caller.call("echo", revision), revision);
  }
  const listener = readFileSync("/proc/net/tcp", "utf8").split("\n").map((line) => line.trim().split(/\s+/))
    .find(([, address]) => address === `00000000:${port.toString(16).toUpperCase().padStart(4, "0")}`);
  // Without root, buildah maps the image's user to one of ours in /etc/subuid.
  if (process.getuid() === 0) assert.equal(listener[7], "65532", "the user who owns the listening socket");
  else assert.ok(![0, process.getuid()].includes(Number(listener[7])), "the image runs as its own user");
});

test("the image for the other processor builds with no emulator, and holds its binary and the licences", async () => {
  const { root, config } = await build(FOREIGN);
  assert.equal(readFileSync(join(root, config.Entrypoint[0]), "utf8"), FOREIGN_BINARY);
  assert.equal(readFileSync(join(root, "usr/share/doc/mcp-bridge/LICENSES.txt"), "utf8"), LICENCES);
});
