// The official clients against mocks alone, and against a replay of server-everything.
import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { BRIDGE, serve } from "../support/bridge.ts";
import { answering, mocking, saying } from "../support/intercepted.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { scratchFile } from "../support/scratch.ts";
import { connectClient } from "./clients.ts";

const EVERYTHING = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"));
const stdio = (...args) => ({ command: [BRIDGE, "stdio", ...args] });

const MOCKS = [
  answering({ method: "initialize" }, { protocolVersion: "@stdin.body.params.protocolVersion", capabilities: { tools: {} }, serverInfo: { name: "mock", version: "1" } }),
  answering({ method: "tools/list" }, { tools: [{ name: "weather", inputSchema: { type: "object" } }] }),
  saying({ tool: "weather" }, "Sunny in @stdin.body.params.arguments.city"),
];

for (const [route, revision, reach] of [
  ["stdio", LEGACY, (t, flags) => stdio(...flags)],
  ["stdio --translate", MODERN, (t, flags) => stdio("--translate", ...flags)],
  ["serve", LEGACY, async (t, flags) => ({ url: (await serve(t, flags)).url })],
  ["serve", MODERN, async (t, flags) => ({ url: (await serve(t, flags)).url })],
]) {
  test(`a ${revision} client works against mocks alone, through ${route}`, async (t) => {
    const { sdk, call } = await connectClient(t, revision, await reach(t, mocking(t, ...MOCKS)));
    assert.deepEqual((await sdk.listTools()).tools.map(({ name }) => name), ["weather"]);
    assert.equal(await call("weather", { city: '"Oslo"' }), 'Sunny in "Oslo"');
    await assert.rejects(call("tides"), /no mock matches tools\/call tides/);
  });
}

async function tour({ sdk, call, wire }) {
  await call("trigger-long-running-operation", { duration: 0.3, steps: 3 }, { onprogress() {} });
  return {
    progress: wire.flatMap(({ message }) => (message.method === "notifications/progress" ? message.params.progress : [])),
    tools: await sdk.listTools(),
    sums: await Promise.all([1, 2, 3].map((n) => call("get-sum", { a: n, b: n }))),
    image: await sdk.callTool({ name: "get-tiny-image" }),
    resource: await sdk.readResource({ uri: "demo://resource/dynamic/text/7" }),
    sampling: await call("trigger-sampling-request", { prompt: "tides" }),
    questions: wire.filter(({ message }) => message.method === "sampling/createMessage").length,
  };
}

test("a client sees the same from a replay of server-everything as from the server", async (t) => {
  const file = scratchFile(t, "");
  const live = await connectClient(t, LEGACY, stdio("--record", file, process.execPath, EVERYTHING, "stdio"));
  const seen = await tour(live);
  await live.sdk.close();
  assert.deepEqual([seen.progress, seen.questions], [[1, 2, 3], 1]);

  for (const target of [stdio("--replay", file), { url: (await serve(t, ["--replay", file])).url }]) {
    const replayed = await connectClient(t, LEGACY, target);
    // From here on its ids differ from the recorded ones.
    await replayed.sdk.ping();
    assert.deepEqual(await tour(replayed), seen);
    await assert.rejects(replayed.call("get-sum", { a: 5, b: 5 }), /no answer for tools\/call get-sum/);
  }
});
