// Every released route answers as it did.
import assert from "node:assert/strict";
import { test } from "node:test";
import { listen } from "../support/bridge.ts";
import { Children } from "../support/children.ts";
import { SECRET } from "../support/edge.ts";
import { post, Reply, Session } from "../support/http-client.ts";
import { fileNamed } from "../support/intercepted.ts";
import { Issuer } from "../support/issuer.ts";
import { echo, initialize, textOf } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { until } from "../support/wait.ts";

async function assertGets(url, pattern) {
  const { status, body } = await new Reply(url).done();
  assert.equal(status, 200, url);
  assert.match(body, pattern);
}

const ROUTES = {
  async "/mcp"(url) {
    const session = await Session.open(url);
    assert.equal(textOf(await session.ask(echo(1, "hello"))), "hello");
    assert.equal((await session.stream().opened()).status, 200);
    assert.equal((await session.end()).status, 200);
  },
  async "/sse"(url) {
    const stream = new Reply(url, { headers: { accept: "text/event-stream" } });
    const endpoint = new URL((await until(() => stream.events[0], "the endpoint")).data, url);
    assert.equal(endpoint.origin + endpoint.pathname, url.replace(/sse$/, "message"));
    post(endpoint.href, initialize({}, "2024-11-05"));
    assert.ok((await stream.answer("init")).result);
  },
  "/health": (url) => assertGets(url, /^ok$/),
  "/metrics": (url) => assertGets(url, /^mcp_bridge_/m),
};

const remoteUrl = async (t) => (await Remote.start(t, { script: (x) => x.subject === "GET" && x.stream() })).url;
const commandOf = async (t) => (await Children.prepare(t)).command;

async function listOf(t) {
  const [command, ...args] = await commandOf(t);
  return fileNamed(t, "mcp.json", { mcpServers: { one: { command, args }, two: { url: await remoteUrl(t) } } });
}

for (const [name, words, prefixes, paths = Object.keys(ROUTES)] of [
  ["serve", async (t) => ["serve", "--metrics", "--", ...(await commandOf(t))], [""]],
  ["serve --servers", async (t) => ["serve", "--metrics", "--servers", await listOf(t)], ["/servers/one", "/servers/two"]],
  ["connect --port", async (t) => ["connect", "--metrics", await remoteUrl(t)], [""]],
  ["edge", async (t) => ["edge", await remoteUrl(t)], [""], ["/mcp", "/health"]],
]) {
  test(`${name} has its released routes`, async (t) => {
    const { origin } = await listen(t, await words(t), { env: { MCP_BRIDGE_SECRET: SECRET } });
    for (const prefix of prefixes) for (const path of paths) await ROUTES[path](origin + prefix + path);
    await ROUTES["/health"](`${origin}/health`);
  });
}

test("--oauth-issuer has its released routes", async (t) => {
  const issuer = await Issuer.start(t);
  const { origin } = await listen(t, ["serve", "--demo", "--oauth-issuer", issuer.url]);
  for (const path of ["", "/mcp"]) await assertGets(`${origin}/.well-known/oauth-protected-resource${path}`, new RegExp(issuer.url));
});
