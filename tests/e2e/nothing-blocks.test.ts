// Files that make their reader or writer wait. Calls must go on meanwhile.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createReadStream, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { serveScripted } from "../support/children.ts";
import { Session } from "../support/http-client.ts";
import { readLines } from "../support/inbox.ts";
import { callTool, echo, request, success, textOf } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";
import { namesIn, page, tool } from "../support/tools.ts";
import { until } from "../support/wait.ts";

const echoes = async (session, id, text = "alive") => assert.equal(textOf(await session.ask(echo(id, text))), text);
const listing = (pages) => ({ script: (message, child) => message.method === "tools/list" && child.send(success(message.id, page(pages, message))) });

function fifo(t) {
  const path = join(scratchDir(t), "fifo");
  execFileSync("mkfifo", [path]);
  return path;
}

test("a recording to a pipe that nobody reads holds no call up, and loses nothing when it is read", async (t) => {
  const path = fifo(t);
  const session = await Session.open((await serveScripted(t, ["--record", path])).url);
  for (let id = 0; id < 10; id++) await echoes(session, id, `${"x".repeat(50_000)} padded`);
  let lines = 0;
  readLines(createReadStream(path), (line) => (lines += Number(line.includes("padded"))));
  await until(() => lines === 20, () => `20 lines, not ${lines}`);
});

test("a mock whose file is a pipe fails its own call alone", async (t) => {
  const mocks = `${fifo(t)}.json`;
  writeFileSync(mocks, JSON.stringify({ mocks: [{ request: { bodyFragment: "mocked" }, response: { stdout: "@fifo" } }] }));
  const session = await Session.open((await serveScripted(t, ["--stdio-mocks-file", mocks])).url);
  assert.match((await session.ask(callTool(1, "mocked"))).error.message, /not a regular file/);
  await echoes(session, 2);
});

test("a lock on the pins holds up only a list that has news", async (t) => {
  const [file, pages] = [join(scratchDir(t), "pins.json"), [[tool("echo")]]];
  const { url, child } = await serveScripted(t, ["--pin-tools", file], listing(pages));
  const [lister, caller] = [await Session.open(url), await Session.open(url)];
  await lister.ask(request(1, "tools/list"));
  const holder = spawn("flock", [`${file}.lock`, "sh", "-c", "echo; cat"]);
  t.after(() => holder.stdin.end());
  await once(holder.stdout, "data");
  assert.deepEqual(namesIn(await lister.ask(request(2, "tools/list"))), ["echo"]);

  pages[0].push(tool("new"));
  const waiting = lister.send(request(3, "tools/list"));
  await until(() => child.received("tools/list").length === 3, "the list");
  await echoes(caller, 1);
  assert.deepEqual(waiting.all, []);
  holder.stdin.end();
  assert.deepEqual(namesIn(await waiting.answer(3)), ["echo", "new"]);
});

test("the pages of a list are all pinned at its end, or soon after its client stops", async (t) => {
  const [file, pages] = [join(scratchDir(t), "pins.json"), ["a", "b", "c"].map((name) => [tool(name)])];
  const session = await Session.open((await serveScripted(t, ["--pin-tools", file], listing(pages))).url);
  const pinned = () => Object.keys(JSON.parse(readFileSync(file, "utf8")).servers.default).join("");
  await session.ask(request(0, "tools/list"));
  await until(() => pinned() === "a", "the first page to be saved");
  for (const cursor of ["1", "2"]) await session.ask(request(cursor, "tools/list", { cursor }));
  assert.equal(pinned(), "abc");
});
