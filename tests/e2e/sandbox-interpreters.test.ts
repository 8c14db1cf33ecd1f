// What a program may read of its own installation, with no grant.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import { runToEnd } from "../support/bridge.ts";
import { greet, probe, python } from "../support/confined.ts";
import { Home } from "../support/server-lists.ts";

function homeWith(t, programs, others = {}) {
  const home = new Home(t, { ...programs, ...others });
  for (const path of Object.keys(programs)) chmodSync(home.path(path), 0o755);
  return home;
}

test("a script gets the node of the user's PATH, and the log names that installation", async (t) => {
  const home = homeWith(t, { server: "#!/usr/bin/env node\nconsole.log(process.execPath)" });
  mkdirSync(home.path("current"));
  symlinkSync(process.execPath, home.path("current/node"));
  const { stdout, stderr } = await runToEnd(t, ["stdio", "--sandbox", "./server"], home.options({ PATH: `${home.path("current")}:/usr/bin:/bin` }));
  assert.equal(stdout, `${process.execPath}\n`, stderr);
  if (!process.execPath.startsWith("/usr/")) assert.ok(stderr.includes(`"${dirname(dirname(process.execPath))}/lib"`), stderr);
});

for (const [prefix, isLibGranted] of [[".nvm/versions/node/v22", true], [".local", false], [".", false]]) {
  test(`an installation in ~/${prefix} shows its libraries, and no secret`, async (t) => {
    const files = ["lib/node_modules/npm/index.js", "lib/other", "etc/npmrc", "share/keyrings/login"].map((path) => `${prefix}/${path}`);
    const home = homeWith(t, { [`${prefix}/bin/node`]: '#!/bin/sh\ncat "$@"' }, Object.fromEntries([...files, ".ssh/key"].map((path) => [path, `${path}\n`])));
    const { stdout } = await runToEnd(t, ["stdio", "--sandbox", `./${prefix}/bin/node`, ...files, ".ssh/key"], home.options());
    assert.deepEqual(stdout.trim().split("\n"), files.slice(0, isLibGranted ? 2 : 1));
  });
}

test("pyenv's shim stands for the Python that pyenv has chosen", async (t) => {
  const manager = `#!/bin/sh\n[ "$*" = "which python" ] && echo '${python()}'`;
  const home = homeWith(t, { ".pyenv/bin/pyenv": manager, ".pyenv/shims/python": "#!/bin/sh\nexit 9" });
  const { call } = await greet(t, ["stdio", "--sandbox", "python", probe()[1]], home.options({ PATH: `${home.path(".pyenv/shims")}:/usr/bin:/bin` }));
  assert.equal(await call("read", home.path(".pyenv/bin/pyenv")), "ENOENT");
});

test("a manager that came with the server is not asked", async (t) => {
  const home = homeWith(t, { "server/.pyenv/bin/pyenv": "#!/bin/sh\necho /bin/false", "server/.pyenv/shims/python": "#!/bin/sh\necho confined" });
  assert.equal((await runToEnd(t, ["stdio", "--sandbox", "server/.pyenv/shims/python"], home.options())).stdout, "confined\n");
});

test("a virtual environment with a copy of its Python works, and the project around it stays closed", async (t) => {
  const home = new Home(t, { "project/.env": "secret-1" });
  execFileSync(python(), ["-m", "venv", "--copies", "--without-pip", home.path("project")]);
  const { call } = await greet(t, ["stdio", "--sandbox", "project/bin/python", probe()[1]], home.options());
  assert.equal(await call("read", "project/.env"), "ENOENT");
});
