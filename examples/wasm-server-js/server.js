// An MCP server with one tool, which fetches a URL. It checks no host itself: it reaches only those of --allow-net.

import { getStdin } from "wasi:cli/stdin@0.2.0";

/** @typedef {{ method: string, params?: { name?: string, arguments?: { url?: string } } }} Request */

const HELLO = {
  protocolVersion: "2025-11-25",
  capabilities: { tools: {} },
  serverInfo: { name: "wasm-server-js", version: "0.1.0" },
};

const FETCH = {
  name: "fetch",
  description: "Gets the text at a URL",
  inputSchema: { type: "object", properties: { url: { type: "string" } }, required: ["url"] },
};

export const run = {
  async run() {
    for (const line of readLines()) {
      const message = JSON.parse(line);
      if (!("id" in message && "method" in message)) continue;
      console.log(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...(await answer(message)) }));
    }
  },
};

/** @param {Request} request @returns {Promise<{ result: object } | { error: object }>} */
async function answer({ method, params }) {
  switch (method) {
    case "initialize":
      return { result: HELLO };
    case "ping":
      return { result: {} };
    case "tools/list":
      return { result: { tools: [FETCH] } };
    case "tools/call":
      if (params?.name !== FETCH.name) return { error: { code: -32602, message: `no tool is named ${params?.name}` } };
      return { result: await fetchText(params.arguments?.url ?? "") };
    default:
      return { error: { code: -32601, message: `no method is named ${method}` } };
  }
}

/** @param {string} url @returns {Promise<object>} */
async function fetchText(url) {
  try {
    const response = await fetch(url);
    return { content: [{ type: "text", text: await response.text() }], isError: !response.ok };
  } catch (error) {
    return { content: [{ type: "text", text: String(error) }], isError: true };
  }
}

/** Ends with stdin. @returns {Generator<string>} */
function* readLines() {
  const stdin = getStdin();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (;;) {
    let bytes;
    try {
      bytes = stdin.blockingRead(65536n);
    } catch (error) {
      if (error.payload?.tag === "closed") return;
      throw error;
    }
    const lines = decoder.decode(bytes, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    yield* lines;
  }
}
