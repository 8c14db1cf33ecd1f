// The status page, in a real browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { Session } from "../support/http-client.ts";
import { listOf } from "../support/merged.ts";
import { callTool, request } from "../support/messages.ts";
import { until } from "../support/wait.ts";
import { fitsItsWidth, openTab, PHONE } from "./pages.ts";

const MARKUP = '<img src="x" onerror="document.title=1">';

test("on a phone, it shows servers and calls as text, filters them, copies a snippet, restarts a server and accepts a change", async (t) => {
  const tools = [{ name: "send", description: "Sends a letter" }, MARKUP];
  const { home, members } = await listOf(t, { mail: { tools }, notes: { era: "modern", tools: ["read"] }, down: { entry: { command: "no-such-command" } } });
  const { url, bridge } = await serve(t, ["--status", "--merge", "--pin-tools", "pins.json", "--servers", "list.json"], home.options());
  const page = await openTab(t, { ...PHONE, permissions: ["clipboard-read", "clipboard-write"] });
  const failures = [];
  page.on("pageerror", (error) => failures.push(error)).on("console", (line) => line.type() === "error" && failures.push(line.text()));
  await page.goto((await bridge.logged(/the status page is at (\S+)/))[1]);
  assert.doesNotMatch(page.url(), /token/);
  await page.getByText("No calls yet").waitFor();
  const card = (name) => page.locator("section", { has: page.getByRole("heading", { name }) });
  await card("down failed").getByText("no-such-command").first().waitFor();
  await card("notes ready").getByText("era: modern").waitFor();

  const mail = await members.mail.next();
  mail.write(`${MARKUP}\n`, "stderr");
  await card("mail ready").getByText(/2 tools, about \d+ tokens/).press("Enter");
  await card("mail").getByText("Last lines of stderr").press("Enter");
  await card("mail").locator("pre").getByText(MARKUP).waitFor();
  assert.ok(await card("mail").getByRole("cell", { name: MARKUP }).isVisible());

  const session = await Session.open(url);
  for (const [id, name] of ["mail__send", "notes__read", "down__any"].entries()) await session.ask(callTool(id, name));
  await page.locator("#errors").getByText("at most").waitFor();
  await page.getByLabel("Server").selectOption("notes");
  assert.deepEqual(await page.locator("#recent tbody td:nth-child(4)").allTextContents(), ["tools/call read"]);

  await page.getByLabel("Editor").selectOption("VS Code");
  await page.getByRole("button", { name: "Copy" }).press("Enter");
  await page.getByText("Copied.").waitFor();
  assert.deepEqual(JSON.parse(await page.evaluate("navigator.clipboard.readText()")), { servers: { bridge: { type: "http", url } } });

  tools[0].description = "Sends a letter, and a copy\u200b";
  await session.ask(request(1, "tools/list"));
  assert.ok((await session.ask(callTool(2, "mail__send"))).error);
  await card("mail").locator("ins").getByText("and a copy\\u{200b}").waitFor();
  assert.ok(await fitsItsWidth(page));
  await page.getByRole("button", { name: "Accept send" }).press("Enter");
  await until(async () => (await session.ask(callTool(3, "mail__send"))).result, "the tool to be offered again");

  await card("mail").getByRole("button", { name: "Restart" }).press("Enter");
  await mail.gone();
  await card("mail ready").getByText("restarts: 1").waitFor();
  assert.deepEqual([failures, await page.locator("img").count()], [[], 0]);
});
