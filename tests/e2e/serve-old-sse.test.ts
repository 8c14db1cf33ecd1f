import assert from "node:assert/strict";
import { test } from "node:test";
import { serveScripted } from "../support/children.ts";
import { post, Reply } from "../support/http-client.ts";
import { callTool, echo, initialize, INITIALIZED, sample, success, textOf, textResult, TOOLS_CHANGED } from "../support/messages.ts";
import { until } from "../support/wait.ts";

async function openOldSession(url) {
  const stream = new Reply(url, { headers: { accept: "text/event-stream" } });
  const { event, data } = await until(() => stream.events[0], "the first event");
  assert.equal(event, "endpoint");
  const endpoint = new URL(data, url);
  const send = async (message) => (await post(endpoint.href, message).done()).status;
  assert.equal(await send(initialize({ sampling: {} }, "2024-11-05")), 202);
  assert.equal((await stream.answer("init")).result.protocolVersion, "2024-11-05");
  await send(INITIALIZED);
  return { stream, endpoint, send };
}

test("the answers to calls that finish after SIGTERM still go out on the stream", async (t) => {
  const { origin, child, bridge } = await serveScripted(t, ["--drain-timeout", "60"]);
  const { stream, send } = await openOldSession(`${origin}/sse`);
  const [ids, calls] = [[1, 2, 3, 4, 5], []];
  for (const id of ids) calls.push(await send(callTool(id, `work${id}`)).then(() => child.call(`work${id}`)));
  bridge.child.kill("SIGTERM");
  await bridge.logged(/got SIGTERM/);
  for (const call of calls) child.send(textResult(call, "finished"));
  for (const id of ids) assert.equal(textOf(await stream.answer(id)), "finished");
});

test("two 2024-11-05 clients get their own answers, and the broadcasts", async (t) => {
  const { origin, child } = await serveScripted(t);
  const clients = Object.entries({ alice: await openOldSession(`${origin}/sse`), bob: await openOldSession(`${origin}/sse`) });
  await Promise.all(clients.map(([name, { send }]) => send(echo(1, name))));
  child.send(TOOLS_CHANGED);
  for (const [name, { stream, endpoint }] of clients) {
    assert.deepEqual([endpoint.pathname, textOf(await stream.answer(1))], ["/message", name]);
    await stream.next(TOOLS_CHANGED.method);
  }
});

test("a 2024-11-05 client answers a server request", async (t) => {
  const { origin, child } = await serveScripted(t);
  const { stream, send } = await openOldSession(`${origin}/sse`);
  await send(callTool(1, "asks"));
  await child.call("asks");
  child.send(sample("q"));
  await send(success((await stream.next("sampling/createMessage")).id, { model: "mine" }));
  assert.deepEqual((await child.answer("q")).result, { model: "mine" });
});

test("the session ends with its stream", async (t) => {
  const { stream, send } = await openOldSession(`${(await serveScripted(t)).origin}/sse`);
  assert.equal(await send("not JSON"), 400);
  stream.close();
  await until(async () => (await send(INITIALIZED)) === 404, "a 404");
});

test("--sse-path and --message-path move the endpoints", async (t) => {
  const { origin } = await serveScripted(t, ["--sse-path", "/events", "--message-path", "/inbox"]);
  assert.equal((await openOldSession(`${origin}/events`)).endpoint.pathname, "/inbox");
});

for (const [flags, prefix, start] of [
  [[], "/tools/", "/tools/message?"],
  [[], "/outer, /inner", "/outer/message?"],
  [[], "//other.example", "/message?"],
  [[], "https://other.example", "/message?"],
  [["--baseUrl", "https://mcp.example/base"], "/tools", "https://mcp.example/base/message?"],
]) {
  test(`with ${flags.join(" ") || "no flag"} and the X-Forwarded-Prefix ${prefix}, a client is sent to ${start}`, async (t) => {
    const stream = new Reply(`${(await serveScripted(t, flags)).origin}/sse`, { headers: { "x-forwarded-prefix": prefix } });
    const { data } = await until(() => stream.events[0], "the endpoint");
    assert.ok(data.startsWith(start), data);
  });
}
