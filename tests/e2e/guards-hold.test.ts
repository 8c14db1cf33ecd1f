// Guards in the cases where they could lapse in silence.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { listen, serve } from "../support/bridge.ts";
import { Children, serveScripted } from "../support/children.ts";
import { post, postModern, Session } from "../support/http-client.ts";
import { callTool, echo, initialize, modern, request, success, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { page, tool } from "../support/tools.ts";

const KEYS = ["--api-key", "first-key", "--api-key", "second-key"];
const as = (key) => ({ "x-api-key": key });
const echoAs = async (url, key) => assert.equal(textOf(await postModern(url, modern(echo(1, key)), as(key)).answer(1)), key);

for (const era of ["legacy", "modern"]) {
  test(`--isolate session gives modern clients a ${era} process for each key`, async (t) => {
    const children = await Children.prepare(t, { era });
    const { url, bridge } = await serve(t, ["--isolate", "session", ...KEYS, "--", ...children.command]);
    for (const key of ["first-key", "second-key", "first-key"]) await echoAs(url, key);
    const heard = children.all.map((child) => child.received("tools/call").map(({ params }) => params.arguments.text));
    assert.deepEqual(heard, [["first-key", "first-key"], ["second-key"]]);
    assert.doesNotMatch(bridge.stderr, /warning/);
  });
}

test("with no keys, --isolate session warns that modern clients share a process", async (t) => {
  await (await serve(t, ["--isolate", "session", "--demo"])).bridge.logged(/warning: clients of 2026-07-28 .* share one server.*--api-key/);
});

test("connect --port gives modern clients a remote session for each key", async (t) => {
  const remote = await Remote.start(t);
  const { url } = await listen(t, ["connect", remote.url, ...KEYS]);
  for (const key of ["first-key", "second-key", "first-key"]) await echoAs(url, key);
  const [first, second, again] = remote.all.filter(({ subject }) => subject === "echo").map(({ headers }) => headers["mcp-session-id"]);
  assert.ok(first === again && first !== second, `${first}, ${second}, ${again}`);
});

test("an edge that is restarted with fewer keys keeps each session with its key", async (t) => {
  const [remote, env] = [await Remote.start(t), { MCP_BRIDGE_SECRET: "s".repeat(32) }];
  const before = await listen(t, ["edge", remote.url, ...KEYS], { env });
  const sessions = await Promise.all(["first-key", "second-key"].map((key) => Session.open(before.url, { headers: as(key) })));
  const { url } = await listen(t, ["edge", remote.url, "--api-key", "second-key"], { env });
  const forged = { ...as("second-key"), "mcp-bridge-caller": "1" };
  const replies = await Promise.all(sessions.map(({ headers }) => post(url, echo(1, "a"), { ...headers, ...forged }).done()));
  assert.deepEqual(replies.map(({ status }) => status), [404, 200]);
  assert.match(sessions[0].headers["mcp-session-id"], /^v2\./);
});

for (const [name, padding] of [["overlap", 0], ["the excerpt cuts short", 156]]) {
  test(`secrets that ${name} leave no part in the log or the recording`, async (t) => {
    const text = `${"x".repeat(padding)} tenant acme-prod, key acme-prod_9f8e7d6c5b4a39281706`;
    const remote = await Remote.start(t, { script: (exchange) => exchange.subject === "fails" && exchange.reply(500, {}, text) });
    const recording = join(scratchDir(t), "recording");
    const headers = ["-H", "X-Tenant: acme-prod", "-H", "X-Key: acme-prod_9f8e7d6c5b4a39281706"];
    const client = await new StdioClient(t, ["connect", remote.url, ...headers, "--record", recording]).handshake();
    await client.ask(callTool(1, "fails"));
    await client.bridge.logged(/tenant \*\*\*, key \*\*\*/);
    assert.doesNotMatch(client.bridge.stderr + readFileSync(recording, "utf8"), /_9f8e|acme/);
  });
}

test("a glob that matches no tool on any page gets one warning, with the nearest name", async (t) => {
  const pages = [[tool("read_file"), tool("delete_file")], [tool("drop_table")]];
  const script = (message, child) => message.method === "tools/list" && child.send(success(message.id, page(pages, message)));
  const flags = ["--deny-tool", "delete_fiel", "--deny-tool", "drop_*", "--allow-tool", "*", "--allow-tool", "Read_file"];
  const { url, bridge } = await serveScripted(t, [...flags, "--pin-tools", join(scratchDir(t), "pins")], { script });
  const session = await Session.open(url);
  for (const [id, cursor] of [undefined, "1", undefined, "1"].entries()) await session.ask(request(id, "tools/list", { cursor }));
  await session.ask(callTool(9, "drop_table"));
  await bridge.logged(/drop_table is denied/);
  assert.deepEqual(bridge.stderr.match(/--\w+-tool .* matches no .*/g), [
    "--deny-tool delete_fiel matches no tool that the server lists; the nearest is delete_file",
    "--allow-tool Read_file matches no tool that the server lists; the nearest is read_file",
  ]);
});

test("wrong keys run into --rate-limit, are logged a few times, and lock no good key out", async (t) => {
  const { url, bridge } = await serve(t, ["--demo", "--rate-limit", "5", ...KEYS]);
  const guesses = await Promise.all(Array.from({ length: 100 }, (_, count) => post(url, initialize(), as(`guess-${count}`)).done()));
  assert.deepEqual(new Set(guesses.map(({ status }) => status)), new Set([401, 429]));
  assert.ok(guesses.find(({ status }) => status === 429).headers["retry-after"]);
  await Session.open(url, { headers: as("first-key") });
  await bridge.logged(/with 429: .*wrong credentials.*at most 5 a second/);
  assert.match(bridge.stderr, /refused POST \/mcp from 127.0.0.1 with 401: .*got a key in X-API-Key that is not known/);
  assert.ok(bridge.stderr.match(/refused/g).length <= 12 && !bridge.stderr.includes("guess-"), bridge.stderr);
});
