import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { echo, textOf } from "../support/messages.ts";
import { scratchFile } from "../support/scratch.ts";
import { until } from "../support/wait.ts";
import { Browsers, headlessChromium, isRunning } from "./browsers.ts";
import { Viewer, watch } from "./devtools.ts";

const IDLE = "exec sleep 600";

const config = (t, section) => ["-c", scratchFile(t, JSON.stringify({ plugins: [{ name: "DevToolsPlugin", configSection: "view" }], view: section }))];

async function expectToGoOn(t, { client, address }, warning) {
  await client.bridge.logged(warning);
  assert.equal(textOf(await client.ask(echo(1, "hello"))), "hello");
  const viewer = await Viewer.attach(t, address);
  assert.match((await viewer.row("tools.call echo")).body, /hello/);
}

test("with no browser, the bridge says how to attach and goes on", async (t) => {
  await expectToGoOn(t, await watch(t), /warning: found no Chrome/);
});

test("with no display, it does the same", async (t) => {
  const browsers = new Browsers(t, { chromium: headlessChromium().replace("--headless", "") });
  await expectToGoOn(t, await watch(t, [], browsers.options), /warning: cannot open DevTools.*is there a display/);
});

test("with a browser path that leads nowhere, it does the same", async (t) => {
  await expectToGoOn(t, await watch(t, config(t, { preferredBrowserPath: "/no/such/browser" })), /warning: cannot open DevTools.*no\/such\/browser/);
});

test("the config chooses among browsers", async (t) => {
  const choose = async (section) => {
    const browsers = new Browsers(t, { "google-chrome": IDLE, "microsoft-edge": IDLE, "my browser": IDLE });
    await watch(t, config(t, section(browsers.folder)), browsers.options);
    return (await browsers.started()).name;
  };
  assert.equal(await choose(() => ({})), "google-chrome");
  assert.equal(await choose(() => ({ preferredBrowser: "Edge" })), "microsoft-edge");
  assert.equal(await choose(() => ({ preferredBrowser: "EdgeDev" })), "google-chrome");
  assert.equal(await choose((folder) => ({ preferredBrowser: "Edge", preferredBrowserPath: join(folder, "my browser") })), "my browser");
});

test("the browser gets no port, no secret in its arguments, and its sandbox unless we are root", async (t) => {
  const browsers = new Browsers(t, { chromium: IDLE });
  const { address } = await watch(t, [], browsers.options);
  const { args } = await browsers.started();
  assert.deepEqual(args.filter((arg) => arg.includes(address.path) || arg.startsWith("--remote-debugging-port")), []);
  assert.ok(args.includes("--disable-background-networking"));
  assert.equal(args.includes("--no-sandbox"), process.getuid() === 0);
});

test("a noisy browser stays off our streams, and a stubborn one still ends with us", async (t) => {
  const noise = `for stream in 1 2 4; do echo noise >&$stream; done; yes noise | head -n 100000 >&2`;
  const browsers = new Browsers(t, { chromium: `trap '' TERM; ${noise}; touch "$TMPDIR/done"; ${IDLE}` });
  const { client } = await watch(t, [], browsers.options);
  await until(() => existsSync(join(browsers.folder, "done")), "the noise to end");
  await client.ask(echo(1, "hello"));
  client.bridge.child.stdin.end();
  assert.equal((await client.bridge.exited()).code, 0);
  assert.equal(client.lines.length, 1);
  assert.doesNotMatch(client.bridge.stderr, /noise/);
  assert.equal(isRunning(await browsers.started()), false);
});

test("the browser ends when the bridge is killed", async (t) => {
  const browsers = new Browsers(t, { chromium: IDLE });
  const { client } = await watch(t, [], browsers.options);
  const started = await browsers.started();
  assert.ok(isRunning(started));
  client.bridge.child.kill("SIGKILL");
  await until(() => !isRunning(started), "the browser to end");
});
