// The real DevTools front end, in the browser that the bridge itself starts.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { callTool, echo, failure, request, success, textOf, textResult, TOOLS_CHANGED } from "../support/messages.ts";
import { scratchFile } from "../support/scratch.ts";
import { until } from "../support/wait.ts";
import { Browsers, headlessChromium, isRunning } from "./browsers.ts";
import { watch } from "./devtools.ts";

const MOCKS = {
  mocks: [{ request: { bodyFragment: "get_weather" }, response: { stdout: success("@stdin.body.id", { content: [{ type: "text", text: "Sunny" }] }) } }],
};

const ROWS = [
  "initialize 200",
  "notifications.initialized 202",
  "tools.call search 200",
  "tools.call echo 200",
  "← roots.list 200",
  "← notifications.tools.list_changed 200",
  "tools.call get_weather (mocked) 200",
  "tools.call deploy (error) 200",
  "stderr: the cache is cold 500",
];

async function expectRows(page, expected) {
  let rows;
  const read = async () => {
    const texts = await page.locator(".network-log-grid .data-grid-data-grid-node").allInnerTexts();
    rows = texts.map((text) => text.split("\t").slice(0, 2).join(" "));
    return rows.join() === expected.join();
  };
  await until(read, () => `the rows ${expected.join(", ")}; there are ${rows.join(", ")}`);
}

async function openTab(page, row, tab) {
  await page.locator(".name-column", { hasText: row }).click();
  await page.getByRole("tab", { name: tab }).click();
  return page.locator(".network-item-view");
}

/** For the manual, with the Name column widened. */
async function photograph(page, path) {
  const { x, y, width } = await page.locator(".network-log-grid").boundingBox();
  await page.mouse.move(x + width, y + 240);
  await page.mouse.down();
  await page.mouse.move(320, y + 240, { steps: 4 });
  await page.mouse.up();
  await page.locator(".network-item-view .cm-line").first().scrollIntoViewIfNeeded();
  await page.screenshot({ path });
}

test("the Network panel shows the traffic", async (t) => {
  const browsers = new Browsers(t, { chromium: `until [ -e "$TMPDIR/go" ]; do sleep 0.05; done; ${headlessChromium()}` });
  const { client, child, address } = await watch(t, ["--stdio-mocks-file", scratchFile(t, JSON.stringify(MOCKS))], browsers.options);
  await client.handshake();
  client.send(callTool(1, "search", { query: "bridges" }));
  await client.ask(echo(2, "hello"));
  writeFileSync(join(browsers.folder, "go"), "");
  const page = await browsers.frontEnd(t);
  await page.setViewportSize({ width: 1000, height: 700 });

  await t.test("from before the browser attached, with an open call pending", () =>
    expectRows(page, [ROWS[0], ROWS[1], "tools.call search (pending)", ROWS[3]]));

  await t.test("as it happens, in both directions", async () => {
    // The server's id is the same as that of the client's open call.
    child.send(request(1, "roots/list"));
    await client.next("roots/list");
    client.send(success(1, { roots: [] }));
    await child.answer(1);
    child.send(textResult(await child.call("search"), "3 bridges found"));
    child.send(TOOLS_CHANGED);
    await client.next(TOOLS_CHANGED.method);
    await client.ask(callTool(3, "get_weather"));
    client.send(callTool(4, "deploy"));
    child.send(failure((await child.call("deploy")).id, -32603, "no space left"));
    await client.answer(4);
    child.write("the cache is cold\n", "stderr");
    await expectRows(page, ROWS);
  });

  await t.test("again after a reload", async () => {
    await page.reload();
    await expectRows(page, ROWS);
  });

  await t.test("with formatted bodies, paired with their requests, and timing", async () => {
    await (await openTab(page, "tools.call search", "Timing")).getByRole("row", { name: /Waiting for server response.* [1-9][\d.]*\sm?s$/ }).waitFor();
    await (await openTab(page, "tools.call search", "Payload")).getByRole("treeitem", { name: /^params.*query: "bridges"/ }).waitFor();
    await (await openTab(page, "get_weather", "Preview")).getByRole("treeitem", { name: /^result.*Sunny/ }).waitFor();
    await (await openTab(page, "tools.call search", "Response")).locator(".cm-line", { hasText: /^\s+"text": "3 bridges found"$/ }).waitFor();
  });

  await t.test("with stderr and errors in the console", async () => {
    const errorCounter = page.locator(".main-tabbed-pane icon-button").first();
    await errorCounter.click();
    await page.locator(".console-message-text", { hasText: "the cache is cold" }).waitFor();
    await page.locator(".console-message-text", { hasText: /tools\/call deploy: .*no space left/ }).waitFor();
    if (process.env.DEVTOOLS_SCREENSHOT) await photograph(page, process.env.DEVTOOLS_SCREENSHOT);
  });

  await t.test("to no web page, even one that knows the address", async (t) => {
    const site = createServer((_, reply) => reply.end("a page"));
    await once(site.listen(0, "127.0.0.1"), "listening");
    t.after(() => site.close().closeAllConnections());
    const visitor = await page.context().newPage();
    await visitor.goto(`http://127.0.0.1:${site.address().port}`);
    const attach = (url) => new Promise((resolve) => Object.assign(new WebSocket(url), { onopen: () => resolve("open"), onerror: () => resolve("refused") }));
    const url = `ws://${address.host}${address.path}`;
    assert.deepEqual([await page.evaluate(attach, url), await visitor.evaluate(attach, url)], ["open", "refused"]);
  });

  await t.test("and the traffic goes on when the browser is closed", async () => {
    const started = await browsers.started();
    process.kill(started.pid, "SIGTERM");
    await until(() => !existsSync(started.profile), "the profile to go");
    assert.equal(textOf(await client.ask(echo(5, "still here"))), "still here");
  });
});

test("the browser and its profile end with the bridge", async (t) => {
  const browsers = new Browsers(t, { chromium: headlessChromium() });
  const { client } = await watch(t, [], browsers.options);
  await client.handshake();
  await expectRows(await browsers.frontEnd(t), ROWS.slice(0, 2));
  const started = await browsers.started();
  client.bridge.child.stdin.end();
  assert.equal((await client.bridge.exited()).code, 0);
  assert.deepEqual([isRunning(started), existsSync(started.profile)], [false, false]);
});
