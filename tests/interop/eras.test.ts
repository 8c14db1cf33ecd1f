// Every verb, between the official SDKs of each era, with every feature. Both wires are then checked against the schemas in ../shared.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { RUNTIMES, SECRET } from "../support/edge.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { scratchDir } from "../support/scratch.ts";
import { until } from "../support/wait.ts";
import { canElicit, connectClient } from "./clients.ts";
import { fixture, OLDER, ROUTES, startHttp } from "./routes.ts";
import { NEEDS_SCHEMAS, recordedWire, violations } from "./schema.ts";

const LATEST_PAIRS = [LEGACY, MODERN].flatMap((client) => [LEGACY, MODERN, "dual-era"].map((server) => [client, server]));
const PAIRS = [...LATEST_PAIRS, ...OLDER.flatMap((older) => [[older, older], [older, MODERN], [MODERN, older]])];

const EDGE_ROUTES = Object.entries(RUNTIMES).map(([runtime, start]) => [
  `edge on ${runtime}`,
  async (t, server) => ({ url: (await start(t, { TARGET_URL: `${await startHttp(t, [...server, "--http"])}/mcp`, MCP_BRIDGE_SECRET: SECRET })).url }),
]);

const RECORDS = scratchDir({ after });

const counts = async (peer) => JSON.parse(await peer.call("counts"));

/** What needs no more than a request and its reply. */
const STATELESS = {
  async handshake(peer, { route, client }) {
    assert.equal(peer.sdk.getServerVersion().name, route.endsWith("--merge") ? "mcp-bridge" : "fixture");
    if (client === MODERN) assert.ok((await peer.sdk.discover()).supportedVersions.includes(MODERN));
    else {
      assert.equal(peer.wire.find(({ message }) => message.result).message.result.protocolVersion, client);
      await peer.sdk.ping();
    }
  },

  async tools(peer) {
    assert.ok((await peer.sdk.listTools()).tools.some(({ name }) => name === "echo"));
    // Over modern HTTP the text also travels in a header, plain or in base64.
    const texts = ["plain", " Grüße,\n世界 "];
    assert.deepEqual(await Promise.all(texts.map((text) => peer.call("echo", { text }))), texts);
    await assert.rejects(peer.call("absent"), { code: -32602 });
  },

  async resources(peer, { client, server }) {
    assert.equal((await peer.sdk.listResources()).resources[0].uri, "note://one");
    assert.equal((await peer.sdk.listResourceTemplates()).resourceTemplates[0].name, "data");
    assert.deepEqual((await peer.sdk.readResource({ uri: "note://two" })).contents, [{ uri: "note://two", text: "second" }]);
    await assert.rejects(peer.sdk.readResource({ uri: "note://absent" }));
    const { error } = peer.wire.findLast(({ message }) => message.error).message;
    assert.equal(error.data.uri, "note://absent");
    // The 2.x server says -32602 to legacy clients too.
    if (server !== "dual-era") assert.equal(error.code, client === MODERN ? -32602 : -32002);
  },

  async prompts(peer) {
    assert.equal((await peer.sdk.listPrompts()).prompts[0].name, "greeting");
    assert.equal((await peer.sdk.getPrompt({ name: "greeting", arguments: { name: "world" } })).messages[0].content.text, "Hello, world");
    const { completion } = await peer.sdk.complete({ ref: { type: "ref/prompt", name: "greeting" }, argument: { name: "name", value: "w" } });
    assert.deepEqual(completion.values, ["w!"]);
  },

  async progress(peer) {
    const steps = [];
    const result = peer.call("work", {}, { onprogress: ({ progress }) => steps.push(progress) });
    await Promise.race([result, until(() => steps.length === 3, "progress while the call runs")]);
    await peer.call("release");
    assert.equal(await result, "done");
    assert.deepEqual(steps, [1, 2, 3]);
  },
};

const STATEFUL = {
  async logging(peer) {
    await peer.setLogLevel("debug");
    await peer.call("log", { tag: "a" });
    await peer.setLogLevel("warning");
    await peer.call("log", { tag: "b" });
    const logs = () => peer.notified("message").map(({ data }) => data);
    await until(() => logs().includes("b error"), "the last log");
    assert.deepEqual(logs(), ["a debug", "a warning", "a error", "b warning", "b error"]);
  },

  async sampling(peer) {
    assert.equal(await peer.call("sample", { prompt: "tides" }), "client on tides");
  },

  async "several questions in several rounds"(peer, { server }) {
    assert.equal(await peer.call("interview"), "client on first, client on second, client on third");
    if (server <= LEGACY) assert.equal((await counts(peer)).interviews, 1, "a legacy server runs the call once");
  },

  async roots(peer) {
    assert.equal(await peer.call("roots"), "file:///client");
  },

  async elicitation(peer) {
    assert.equal(await peer.call("elicit", { message: "names" }), "client on names");
    assert.equal(await peer.call("elicit", { message: "decline" }), "decline");
    assert.equal((await peer.sdk.getPrompt({ name: "personal" })).messages[0].content.text, "client on prompt");
    assert.equal((await peer.sdk.readResource({ uri: "note://personal" })).contents[0].text, "client on resource");
  },

  async "a result that is no object"(peer, { client }) {
    // The SDK checks the result against the schema in the list.
    await peer.sdk.listTools();
    const { structuredContent } = await peer.sdk.callTool({ name: "primes" });
    assert.deepEqual(structuredContent, client === MODERN ? [2, 3, 5] : { result: [2, 3, 5] });
  },

  async "list changes"(peer) {
    await peer.watchLists();
    for (const list of ["tools", "prompts", "resources"]) {
      await peer.call("change", { list });
      await until(() => peer.notified(`${list}/list_changed`).length, `a change of ${list}`);
    }
  },

  async subscriptions(peer) {
    const updated = () => peer.notified("resources/updated").map(({ uri }) => uri);
    const unsubscribe = await peer.subscribe("note://one");
    await peer.call("touch", { uri: "note://two" });
    await peer.call("touch", { uri: "note://one" });
    await until(() => updated().includes("note://one"), "an update of the first note");
    await peer.subscribe("note://two");
    await unsubscribe();
    await peer.call("touch", { uri: "note://one" });
    await peer.call("touch", { uri: "note://two" });
    await until(() => updated().includes("note://two"), "an update of the second note");
    assert.deepEqual(updated(), ["note://one", "note://two"]);
  },

  // Last, since a cancelled call may still be the owner of a shared child's request.
  async cancellation(peer) {
    const before = (await counts(peer)).cancellations;
    const abort = new AbortController();
    await assert.rejects(peer.call("work", {}, { signal: abort.signal, onprogress: () => abort.abort() }));
    await until(async () => (await counts(peer)).cancellations > before, "the server to see the cancellation");
  },
};

/** What docs/edge.md says that each kind of client loses with a server of the other era. */
const QUESTIONS = ["sampling", "several questions in several rounds", "roots", "elicitation"];
const BEYOND_THE_EDGE = { [LEGACY]: [...QUESTIONS, "logging", "subscriptions", "cancellation"], [MODERN]: [...QUESTIONS, "list changes", "subscriptions"] };

function featuresOf(route, client, server) {
  // Over HTTP the 2.x server keeps no session for a legacy client, with or without a bridge.
  const isEdge = route.startsWith("edge");
  if ((route === "connect" || isEdge) && server === "dual-era" && client !== MODERN) return STATELESS;
  const features = { ...STATELESS, ...STATEFUL };
  if (!canElicit(client) || OLDER.includes(server) && !canElicit(server)) delete features.elicitation;
  if (server !== MODERN) delete features["a result that is no object"];
  // A shared child that settles on the legacy era is not told of roots, and the 2.x server then refuses to ask.
  if (route.startsWith("serve") && server === "dual-era") delete features.roots;
  if (isEdge && server !== client && server !== "dual-era") for (const name of BEYOND_THE_EDGE[client]) delete features[name];
  return features;
}

for (const [route, reach] of [...Object.entries(ROUTES), ...EDGE_ROUTES]) {
  for (const [client, server] of route in ROUTES ? PAIRS : LATEST_PAIRS) {
    test(`${route}: ${client} client, ${server} server`, async (t) => {
      const record = join(RECORDS, t.name);
      const peer = await connectClient(t, client, await reach(t, fixture(server, "--record", record)));
      for (const [name, feature] of Object.entries(featuresOf(route, client, server))) {
        await t.test(name, () => feature(peer, { route, client, server }));
      }
      await t.test("the client's messages fit its schema", NEEDS_SCHEMAS, () => assert.deepEqual(violations("client", client, peer.wire), []));
      if (server === "dual-era") return;
      await t.test("the server's messages fit its schema", NEEDS_SCHEMAS, () => assert.deepEqual(violations("server", server, recordedWire(record)), []));
    });
  }
}
