// The command lines of other bridges, with only the program's name changed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { BRIDGE, runToEnd, serve } from "../support/bridge.ts";
import { Children } from "../support/children.ts";
import { post, Reply, Session } from "../support/http-client.ts";
import { echo, initialize, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

/** Splits as a shell would, and fills in words such as URL. */
const words = (line, values) => line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', "")).flatMap((word) => values[word] ?? word);
const echoes = async (peer) => assert.equal(textOf(await peer.ask(echo(1, "hello"))), "hello");
const allowed = async (url, origin) => (await post(url, initialize(), { origin }).done()).headers["access-control-allow-origin"];

async function needsNoSession(url) {
  assert.equal(textOf(await post(url, echo(1, "alone")).answer(1)), "alone");
}

async function speaksSse(t, url) {
  const client = new Client({ name: "test", version: "1" });
  t.after(() => client.close());
  await client.connect(new SSEClientTransport(new URL(url)));
  assert.equal((await client.callTool({ name: "echo", arguments: { text: "old" } })).content[0].text, "old");
}

// The helper adds `--port 0`.
const serving = {
  "supergateway --stdio LINE": ({ t, origin }) => speaksSse(t, `${origin}/sse`),
  "supergateway --stdio LINE --outputTransport sse --ssePath /events --messagePath /say": async ({ t, origin }) => {
    await speaksSse(t, `${origin}/events`);
    assert.match((await post(`${origin}/say`, echo(1, "x")).done()).body, /sessionId/);
  },
  "supergateway --stdio LINE --outputTransport streamableHttp --streamableHttpPath /rpc": ({ origin }) => needsNoSession(`${origin}/rpc`),
  "supergateway --stdio LINE --outputTransport streamableHttp --stateful --sessionTimeout 1500": async ({ url, children }) => {
    await Session.open(url);
    await echoes(await Session.open(url));
    assert.equal(children.all.length, 2);
    await children.all[1].gone();
  },
  "supergateway --stdio LINE --healthEndpoint /healthz --healthEndpoint /readyz --logLevel none": async ({ origin, bridge }) => {
    for (const path of ["/healthz", "/readyz"]) assert.equal((await new Reply(origin + path).done()).body, "ok");
    assert.equal(bridge.stderr, "");
  },
  "supergateway --cors --stdio LINE": async ({ url }) => assert.equal(await allowed(url, "https://any.example"), "*"),
  "supergateway --stdio LINE --cors https://a.example --cors https://b.example": async ({ url }) =>
    assert.deepEqual([await allowed(url, "https://b.example"), await allowed(url, "https://c.example")], ["https://b.example", undefined]),
  "mcp-proxy --host 127.0.0.1 --stateless -- COMMAND": ({ url }) => needsNoSession(url),
  "mcp-proxy --apiKey secret-1 --debug -- COMMAND": async ({ url }) => {
    assert.equal((await post(url, initialize()).done()).status, 401);
    await echoes(await Session.open(url, { headers: { "x-api-key": "secret-1" } }));
  },
  "mcp-proxy --cwd FOLDER --pass-environment --allow-origin=* -- COMMAND": async ({ url, children, values }) => {
    assert.equal((await children.next()).identity.cwd, values.FOLDER);
    assert.equal(await allowed(url, "https://any.example"), "*");
  },
  "mcp-proxy --named-server-config FILE --log-level WARNING": ({ t, origin }) => speaksSse(t, `${origin}/servers/listed/sse`),
  "mcp-proxy --named-server one LINE --named-server two LINE": async ({ origin, children }) => {
    for (const name of ["one", "two"]) await echoes(await Session.open(`${origin}/servers/${name}/mcp`));
    assert.equal(children.all.length, 2);
  },
};

for (const [line, check] of Object.entries(serving)) {
  test(line, async (t) => {
    const children = await Children.prepare(t);
    const FILE = scratchFile(t, JSON.stringify({ mcpServers: { listed: { enabled: true, timeout: 60, command: BRIDGE, args: ["demo-server"], transportType: "stdio" } } }));
    const values = { LINE: `'${children.command.join("' '")}'`, COMMAND: children.command, FOLDER: scratchDir(t), FILE };
    await check({ t, children, values, ...(await serve(t, words(line, values).slice(1))) });
  });
}

const sent = (headers) => ({ remote }) => assert.deepEqual(Object.keys(headers).map((name) => remote.all[0].headers[name]), Object.values(headers));
const beginsWith = (method) => ({ remote }) => assert.equal(remote.all[0].request.method, method);

const connecting = {
  'supergateway --streamableHttp URL --oauth2Bearer secret-1 --header "X-One: 1" --header "X-Two: 2"': sent({ authorization: "Bearer secret-1", "x-one": "1", "x-two": "2" }),
  "supergateway --streamableHttp URL --outputTransport stdio --logLevel none": sent({ authorization: undefined }),
  "mcp-remote URL --header Authorization:${AUTH_HEADER} --allow-http": sent({ authorization: "Bearer secret-2" }),
  "mcp-remote URL --header-file FILE --header X-One:flag": sent({ authorization: "Bearer secret-2", "x-one": "flag", "x-two": "a: #b" }),
  "mcp-remote URL --transport http-only --enable-proxy --disable-cookies": beginsWith("POST"),
  "mcp-proxy URL --transport streamablehttp": beginsWith("POST"),
  "mcp-remote URL --transport http-first": beginsWith("POST"),
  "mcp-remote URL --transport sse-first --silent": ({ remote, bridge }) => assert.deepEqual([remote.all[0].request.method, bridge.stderr], ["GET", ""]),
  "mcp-remote URL --debug": ({ bridge }) => until(() => bridge.stderr, "a line of the debug log"),
};

for (const [line, check] of Object.entries(connecting)) {
  test(line, async (t) => {
    const remote = await Remote.start(t);
    const FILE = scratchFile(t, "\ufeff# For the server\r\nAuthorization: ${AUTH_HEADER}\r\n\r\nX-One: file\r\n  X-Two:a: #b");
    const env = { AUTH_HEADER: "Bearer secret-2", BEARER_TOKEN: "for another program" };
    const client = new StdioClient(t, ["connect", ...words(line, { URL: remote.url, FILE }).slice(1)], { env });
    await echoes(await client.handshake());
    await check({ remote, bridge: client.bridge });
  });
}

for (const line of ["supergateway --sse URL", "mcp-remote URL --transport sse-only", "mcp-proxy URL --transport sse"]) {
  test(line, async (t) => {
    const { origin } = await serve(t, ["--demo", "--path", "/unused"]);
    await echoes(await new StdioClient(t, ["connect", ...words(line, { URL: `${origin}/sse` }).slice(1)]).handshake());
  });
}

for (const [line, cause] of [
  ["serve --demo --oauth2Bearer secret-1", /--oauth2Bearer is not supported.*--api-key/],
  ["serve --demo --cors /example\\.com$/", /is not an origin/],
  ["serve --demo --stateful --stateless", /--stateful.*--stateless/],
  ["serve --requestTimeout=1000 -- cat", /--requestTimeout is not supported.*--timeout/],
  ["connect URL --headers Authorization secret-1", /--headers is not supported/],
  ["connect URL -H Authorization secret-1", /-H 'Name: value'/],
  ["edge URL --keep-alive", /--keep-alive/],
  ["connect --sse URL --outputTransport sse", /--outputTransport/],
  ["connect URL --header-file FILE", /line 2: .*Name: value/],
  ["connect URL --header-file absent.txt", /absent\.txt/],
]) {
  test(`${line} is refused by name`, async (t) => {
    const { url } = await Remote.start(t);
    const { code, stderr } = await runToEnd(t, words(line, { URL: url, FILE: scratchFile(t, "A: b\nBearer secret-1") }));
    assert.equal(code, 2, stderr);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /secret-1/);
  });
}

test("the host of --baseUrl is admitted, and no other", async (t) => {
  const { url } = await serve(t, ["--demo", "--baseUrl", "https://tools.example/mcp/"]);
  const statusAs = async (host) => (await post(url, initialize(), { host }).done()).status;
  assert.deepEqual([await statusAs("tools.example"), await statusAs("other.example")], [200, 403]);
});
