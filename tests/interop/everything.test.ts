// The official TypeScript and Python clients against server-everything: each direction, chained, and over HTTP+SSE.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { serve } from "../support/bridge.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { connectClient } from "./clients.ts";
import { connectTo, startHttp } from "./routes.ts";

const EVERYTHING = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"));
const served = async (t) => (await serve(t, ["--", process.execPath, EVERYTHING, "stdio"])).origin;
const remote = (t, transport) => startHttp(t, [process.execPath, "--import", import.meta.resolve("./servers/loopback.ts"), EVERYTHING, transport]);

const ROUTES = {
  serve: async (t) => ({ url: `${await served(t)}/mcp` }),
  connect: async (t) => connectTo(`${await remote(t, "streamableHttp")}/mcp`),
  "connect, then serve": async (t) => connectTo(`${await served(t)}/mcp`),
  "serve over HTTP+SSE": async (t) => ({ sse: `${await served(t)}/sse` }),
  "connect over HTTP+SSE": async (t) => connectTo(`${await remote(t, "sse")}/sse`),
  "connect, then serve, over HTTP+SSE": async (t) => connectTo(`${await served(t)}/sse`),
};

/** Each client takes the same tour, and reports what it saw under these names. */
const EXPECTED = {
  tools: /\becho\b.*\btrigger-sampling-request\b/,
  echo: /^Echo: Grüße,\n世界$/,
  sums: /^2 4 6 8 10 12 14 16$/,
  image: /^image\/png iVBOR/,
  resource: /^Resource 7: /,
  prompt: /weather in Oslo/,
  progress: /^1 2 3$/,
  sampling: /client on .*tides/,
  elicitation: /Name: client on /,
};

async function typescriptTour(t, revision, target) {
  const { sdk, call, wire } = await connectClient(t, revision, target);
  const sums = await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map((n) => call("get-sum", { a: n, b: n })));
  const image = (await sdk.callTool({ name: "get-tiny-image" })).content.find(({ type }) => type === "image");
  await call("trigger-long-running-operation", { duration: 0.3, steps: 3 }, { onprogress() {} });
  return {
    tools: (await sdk.listTools()).tools.map(({ name }) => name).sort().join(" "),
    echo: await call("echo", { message: "Grüße,\n世界" }),
    sums: sums.map((sentence) => /(\d+)\.$/.exec(sentence)[1]).join(" "),
    image: `${image.mimeType} ${image.data}`,
    resource: (await sdk.readResource({ uri: "demo://resource/dynamic/text/7" })).contents[0].text,
    prompt: (await sdk.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } })).messages[0].content.text,
    // Read off the wire: the SDK drops progress that shares a read with its result.
    progress: wire.flatMap(({ message }) => (message.method === "notifications/progress" ? message.params.progress : [])).join(" "),
    sampling: await call("trigger-sampling-request", { prompt: "tides" }),
    elicitation: JSON.stringify(await sdk.callTool({ name: "trigger-elicitation-request", arguments: {} })),
  };
}

async function pythonTour(t, revision, target) {
  const python = process.env.MCP_BRIDGE_PYTHON;
  assert.ok(python, "set MCP_BRIDGE_PYTHON to an interpreter that has interop/requirements.txt installed");
  const args = [join(import.meta.dirname, "python-client.py"), revision, JSON.stringify(target)];
  return JSON.parse((await promisify(execFile)(python, args, { signal: t.signal })).stdout);
}

for (const [language, tour] of Object.entries({ TypeScript: typescriptTour, Python: pythonTour })) {
  for (const [route, reach] of Object.entries(ROUTES)) {
    for (const revision of route === "serve over HTTP+SSE" ? [LEGACY] : [LEGACY, MODERN]) {
      test(`${language} ${revision} client through ${route}`, async (t) => {
        const seen = await tour(t, revision, await reach(t));
        for (const [name, pattern] of Object.entries(EXPECTED)) assert.match(seen[name], pattern);
      });
    }
  }
}
