// A legacy-only server on the 1.x SDK, over stdio or, with --http, over Streamable HTTP with sessions.
import { randomUUID } from "node:crypto";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ErrorCode, isInitializeRequest, LoggingLevelSchema, McpError, ResultSchema } from "@modelcontextprotocol/sdk/types.js";
import type { Json, Question } from "./content.ts";
import { CAPABILITIES, handlers, IDENTITY, listen, options, record, recordStdin } from "./fixture.ts";

const LEVELS = LoggingLevelSchema.options;

async function serveSession(transport: Transport): Promise<void> {
  const server = new Server(IDENTITY, { capabilities: CAPABILITIES });
  const subscribed = new Set<string>();
  let threshold = LEVELS.indexOf("info");
  const sessionMethods: Record<string, (params: Json) => unknown> = {
    "logging/setLevel": ({ level }) => (threshold = LEVELS.indexOf(level)),
    "resources/subscribe": ({ uri }) => subscribed.add(uri),
    "resources/unsubscribe": ({ uri }) => subscribed.delete(uri),
  };
  const contentMethods = handlers("legacy");

  // The SDK's own level applies only to logs that belong to no request.
  server.removeRequestHandler("logging/setLevel");
  server.fallbackRequestHandler = async ({ method, params }, { signal, sendNotification, sendRequest }) => {
    if (method in sessionMethods) {
      sessionMethods[method](params);
      return {};
    }
    if (!(method in contentMethods)) throw new McpError(ErrorCode.MethodNotFound, `no method ${method}`);
    const progressToken = params?._meta?.progressToken;
    const answerTo = async ([key, question]: [string, Question]) => [key, await sendRequest(question as Json, ResultSchema, { signal })];
    return contentMethods[method](params, {
      signal,
      async progress(progress, total) {
        if (progressToken !== undefined) await sendNotification({ method: "notifications/progress", params: { progressToken, progress, total } });
      },
      async log(level, data) {
        if (LEVELS.indexOf(level) >= threshold) await sendNotification({ method: "notifications/message", params: { level, data } });
      },
      async ask(questions) {
        // Server requests asked together leave in one write, however busy the machine is.
        process.stdout.cork();
        setImmediate(() => process.stdout.uncork());
        return Object.fromEntries(await Promise.all(Object.entries(questions).map(answerTo)));
      },
      listChanged: (list) => server.notification({ method: `notifications/${list}/list_changed` }),
      async resourceUpdated(uri) {
        if (subscribed.has(uri)) await server.sendResourceUpdated({ uri });
      },
    });
  };

  // The SDK has no setting for an older revision, but grants whichever it is asked for.
  transport.onmessage = (message: Json) => {
    if (options.revision && message.method === "initialize") message.params.protocolVersion = options.revision;
  };
  const send = transport.send.bind(transport);
  transport.send = (message, sendOptions) => {
    record("sent", message);
    return send(message, sendOptions);
  };
  await server.connect(transport);
}

if (options.http) {
  const sessions = new Map<unknown, StreamableHTTPServerTransport>();
  listen(async (request, response, body) => {
    // A transport with no session gives the SDK's own refusal to whatever is not `initialize`.
    const transport: StreamableHTTPServerTransport =
      sessions.get(request.headers["mcp-session-id"]) ??
      new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized: (id) => void sessions.set(id, transport) });
    if (isInitializeRequest(body)) await serveSession(transport);
    await transport.handleRequest(request, response, body);
  });
} else {
  await serveSession(new StdioServerTransport());
  recordStdin();
}
