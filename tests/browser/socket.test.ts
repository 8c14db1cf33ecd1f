// The WebSocket itself: who may attach, what they are sent, and what they cannot disturb.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serveScripted } from "../support/children.ts";
import { callTool, cancel, echo, log, textOf } from "../support/messages.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";
import { addressOf, Viewer, watch, withoutBrowser } from "./devtools.ts";

const MiB = 1 << 20;

async function upgrade(t, { port, host, path }, origin) {
  const raw = await RawSocket.open(t, port);
  const head = [`GET ${path} HTTP/1.1`, `Host: ${host}`, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"];
  head.push(`Sec-WebSocket-Key: ${Buffer.alloc(16).toString("base64")}`, ...(origin ? [`Origin: ${origin}`] : []));
  raw.socket.write(`${head.join("\r\n")}\r\n\r\n`);
  return raw;
}

/** A short text frame, masked with zeros. */
const frame = (text) => Buffer.concat([Buffer.from([0x81, 0x80 | text.length, 0, 0, 0, 0]), Buffer.from(text)]);

test("only the front end, or a program that knows the address, may attach", async (t) => {
  const { address } = await watch(t);
  const status = async (change, origin) => (await upgrade(t, { ...address, ...change }, origin)).status();
  assert.equal(await status({}, "devtools://devtools"), 101);
  assert.equal(await status({}), 101);
  for (const origin of ["https://example.com", `http://${address.host}`, "null", "devtools://devtools.example.com"]) {
    assert.equal(await status({}, origin), 403, origin);
  }
  assert.equal(await status({ host: `example.com:${address.port}` }), 403);
  for (const path of ["/", address.path.slice(0, -1), `${address.path}0`, (await watch(t)).address.path]) {
    assert.equal(await status({ path }, "devtools://devtools"), 403, path);
  }
});

test("rows have the command's URL, the stream as their method, and the bytes as they were sent", async (t) => {
  const { client, child, address } = await watch(t);
  const viewer = await Viewer.attach(t, address);
  await client.ask(echo("a", "é"));
  const { request, response, body } = await viewer.row("tools.call echo");
  assert.ok(request.url.startsWith(`stdio://${process.execPath} `), request.url);
  assert.deepEqual([request.method, request.postData, request.headers["Message-Id"]], ["STDIN", child.lines[0], '"a"']);
  assert.deepEqual([response.status, response.mimeType, body], [200, "application/json", client.lines[0]]);

  child.write(Buffer.from("a/b?\xff\n", "latin1"), "stderr");
  const stderr = await viewer.row("stderr: a.b%3F\uFFFD");
  assert.deepEqual([stderr.request.method, stderr.response.status, stderr.body], ["STDERR", 500, "a/b?\uFFFD"]);
});

test("a cancelled call and an unanswered one fail their rows, and a slip reaches the console", async (t) => {
  const { client, child, address } = await watch(t);
  const viewer = await Viewer.attach(t, address);
  for (const message of [callTool(1, "slow"), cancel(1), callTool(2, "forgotten")]) client.send(message);
  await child.call("forgotten");
  child.exit(0);
  const failed = async () => (await viewer.take((packet) => packet.method === "Network.loadingFailed")).params.errorText;
  assert.deepEqual([await failed(), await failed()], ["cancelled", "never answered"]);
  assert.equal((await viewer.consoleEntry(/never answered/)).level, "warning");
});

test("credentials are blotted out, under serve and under connect", async (t) => {
  const key = "a-key-that-must-not-show";
  const { bridge, url } = await serveScripted(t, ["--devtools", "--api-key", key], withoutBrowser(t));
  const client = new StdioClient(t, ["connect", "--devtools", "--auth", `Bearer ${key}`, `${url}?token=another-secret`], withoutBrowser(t));
  await client.handshake();
  assert.equal(textOf(await client.ask(echo(1, `it is ${key}`))), `it is ${key}`);
  for (const [watched, site] of [[bridge, "stdio://"], [client.bridge, `${url}/`]]) {
    const viewer = await Viewer.attach(t, await addressOf(watched));
    const { request, body } = await viewer.row("tools.call echo");
    assert.ok(request.url.startsWith(site), request.url);
    assert.match(body, /it is \*\*\*/);
    assert.doesNotMatch(JSON.stringify(viewer.all), new RegExp(`${key}|another-secret`));
  }
});

test("the history keeps the latest 10,000 lines, and says what it has lost", async (t) => {
  const { client, child, address } = await watch(t);
  child.write(Array.from({ length: 10_005 }, (_, n) => `${JSON.stringify(log("info", `line ${n}`))}\n`).join(""));
  await until(() => client.all.length === 10_005, "every line");
  const viewer = await Viewer.attach(t, address);
  await until(() => viewer.all.length > 5, "the first row");
  await viewer.consoleEntry(/^5 earlier lines/);
  assert.match((await viewer.row("← notifications.message")).body, /"line 5"/);
});

test("a viewer that stops reading holds nothing up, and old bytes are dropped", async (t) => {
  const { client, address } = await watch(t);
  const stalled = await upgrade(t, address);
  await stalled.status();
  stalled.socket.write(frame('{"id":1,"method":"Network.enable"}'));
  await until(() => stalled.text.includes('"result"'), "the reply");
  stalled.socket.pause();

  for (let id = 0; id < 5; id++) assert.equal(textOf(await client.ask(echo(id, "x".repeat(9 * MiB)))).length, 9 * MiB);
  const viewer = await Viewer.attach(t, address);
  await viewer.consoleEntry(/^3 earlier lines/);
  const { response, body } = await viewer.row("tools.call echo");
  assert.deepEqual([response.mimeType, body.slice(8 * MiB - 1)], ["text/plain", "x […]"]);

  client.bridge.child.stdin.end();
  assert.equal((await client.bridge.exited()).code, 0);
});

test("a viewer that sends nonsense loses only its own connection", async (t) => {
  const { client, address } = await watch(t);
  const viewer = await Viewer.attach(t, address);
  const confused = await upgrade(t, address);
  await confused.status();
  confused.socket.write(frame("{"));
  await confused.closed();
  for (const requestId of ["", "x.y", "18446744073709551615.1", 7]) {
    assert.equal((await viewer.command("Network.getResponseBody", { requestId })).error.code, -32000);
  }
  await client.ask(echo(1, "hello"));
  assert.match((await viewer.row("tools.call echo")).body, /hello/);
});
