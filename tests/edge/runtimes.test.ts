// What every runtime must do with the same component and the same variables.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { BRIDGE } from "../support/bridge.ts";
import { BUILD, buildWorker, COMPONENT, RUNTIMES, SECRET } from "../support/edge.ts";
import { post, postModern, Reply, Session } from "../support/http-client.ts";
import { callTool, callWithProgress, Code, echo, FRAGILE_JSON, initialize, modern, progress, request, textOf, textResult, TOOLS_CHANGED } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { until } from "../support/wait.ts";

const KEY = { authorization: "Bearer inbound-key" };
const GUARDED = { MCP_BRIDGE_SECRET: SECRET, MCP_BRIDGE_API_KEY: "inbound-key", AUTH: "Bearer outbound-token" };

test("every runtime gets the bytes that the native host holds", () => {
  const component = readFileSync(COMPONENT);
  assert.ok(readFileSync(BRIDGE).includes(component));
  buildWorker();
  const module = readFileSync(join(BUILD, "core/bridge.core.wasm"));
  assert.ok(module.length > component.length * 0.9 && component.includes(module));
});

for (const [runtime, start] of Object.entries(RUNTIMES)) {
  test(`${runtime}: a guarded edge`, async (t) => {
    const remote = await Remote.start(t, { holdsGet: true });
    const { url, origin, log } = await start(t, {
      ...GUARDED,
      TARGET_URL: `${remote.url}?token=query-token`,
      MCP_BRIDGE_HEADER: "X-Team: blue\nX-Tier: a, b",
      MCP_BRIDGE_CORS: "https://app.example.com, https://two.example.com",
      MCP_BRIDGE_MAX_MESSAGE: "4MB",
      MCP_BRIDGE_DENY_TOOL: "drop_*,wipe",
    });
    const session = await Session.open(url, { headers: KEY });

    await t.test("the key is needed, but not for /health", async () => {
      const before = remote.all.length;
      for (const headers of [{}, { authorization: "Bearer wrong" }, { "mcp-bridge-caller": "1" }]) {
        assert.equal((await post(url, initialize(), headers).done()).status, 401);
      }
      assert.equal((await new Reply(`${origin}/health`).done()).body, "ok");
      assert.equal(remote.all.length, before);
    });

    await t.test("origins are checked, and named ones get CORS", async () => {
      assert.equal((await session.send(echo(1, "a"), { origin: "https://other.example.com" }).done()).status, 403);
      const from = { origin: "https://two.example.com" };
      assert.equal((await session.send(echo(1, "a"), from).done()).headers["access-control-allow-origin"], from.origin);
      assert.equal((await new Reply(url, { method: "OPTIONS", headers: from }).done()).status, 204);
    });

    await t.test("only our credentials go upstream, and no request chooses where", async () => {
      const other = await Remote.start(t);
      const headers = { ...session.headers, cookie: "a=inbound-key", "x-forwarded-host": `127.0.0.1:${other.port}`, "x-team": "red" };
      await post(`${url}?url=${other.url}&token=mine`, echo(2, "b"), headers).answer(2);
      assert.deepEqual(other.all, []);
      const { request, headers: sent } = remote.all.at(-1);
      assert.deepEqual([request.url, sent.authorization, sent["x-team"], sent["x-tier"]], ["/mcp?token=query-token", GUARDED.AUTH, "blue", "a, b"]);
      assert.doesNotMatch(JSON.stringify(remote.all.map(({ headers }) => headers)), /inbound-key|forwarded/);
    });

    await t.test("bytes arrive as they were sent, up to the limit", async () => {
      const reply = session.send(`{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"fragile","arguments":${FRAGILE_JSON}}}`);
      const call = await remote.next("fragile");
      assert.ok(call.body.includes(FRAGILE_JSON));
      call.json(`{"jsonrpc":"2.0","id":3,"result":${FRAGILE_JSON}}`);
      assert.ok((await reply.done()).body.includes(FRAGILE_JSON));
      const large = "é".repeat(1_500_000);
      assert.ok(textOf(await session.ask(echo(4, large))) === large);
      const refused = await session.send(echo(5, large + large)).done();
      assert.deepEqual([refused.status, refused.all[0].id, refused.all[0].error.code], [413, 5, Code.tooLarge]);
    });

    await t.test("a client that is still writing gets its refusal", async () => {
      const huge = echo(5, "x".repeat(30_000_000));
      assert.equal((await session.send(huge).done()).status, 413);
      assert.equal((await post(url, huge).done()).status, 401);
    });

    await t.test("a denied tool is not called", async () => {
      assert.ok((await session.ask(callTool(6, "drop_table"))).error);
      assert.ok((await postModern(url, modern(callTool(7, "wipe")), KEY).answer(7)).error);
      assert.deepEqual([...remote.received("drop_table"), ...remote.received("wipe")], []);
    });

    await t.test("progress arrives while the call runs", async () => {
      const reply = session.send(callWithProgress(8, "slow", "p"));
      const call = (await remote.next("slow")).stream();
      call.event(progress(call.message, 1));
      await reply.next("notifications/progress");
      call.event(textResult(call.message, "done")).end();
      assert.equal(textOf(await reply.answer(8)), "done");
      assert.ok((await reply.done()).events.every(({ id }) => !id), "no event offers to be resumed from");
    });

    await t.test("a client that goes away ends the upstream request", async () => {
      for (const hasBegun of [false, true]) {
        const reply = session.send(callWithProgress(9, "left", "p"));
        const call = await remote.next("left");
        if (hasBegun) await (call.stream().event(progress(call.message, 1)), reply.next("notifications/progress"));
        reply.close();
        await until(() => call.closed, "the call to be closed");
      }
      const stream = session.stream();
      const own = (await remote.next("GET")).stream();
      (await stream.opened()).close();
      await until(() => own.closed, "the server's own stream to be closed");
    });

    await t.test("a modern request's session at a legacy server is cancelled and ended", async () => {
      const reply = postModern(url, modern(callTool(10, "abandoned")), KEY);
      const call = await remote.next("abandoned");
      reply.close();
      const ofCall = (subject) => (x) => x.subject === subject && x.headers["mcp-session-id"] === call.headers["mcp-session-id"];
      assert.equal((await remote.take(ofCall("notifications/cancelled"))).message.params.requestId, call.message.id);
      await remote.take(ofCall("DELETE"));
    });

    await t.test("a redirect is followed within the origin, and no further", async () => {
      const other = await Remote.start(t);
      const [followed, refused] = [session.send(callTool(11, "moved")), session.send(callTool(12, "gone"))];
      (await remote.next("moved")).reply(307, { location: "/mcp/" });
      (await remote.next("gone")).reply(307, { location: other.url });
      const again = await remote.next("moved");
      assert.deepEqual([again.request.url, again.headers.authorization], ["/mcp/?token=query-token", GUARDED.AUTH]);
      again.json(textResult(again.message, "found"));
      assert.equal(textOf(await followed.answer(11)), "found");
      assert.match((await refused.answer(12)).error.message, /another origin|denied/);
      assert.deepEqual(other.all, []);
    });

    await t.test("the log holds no credential", async () => {
      const reply = session.send(callTool(13, "leaky"));
      (await remote.next("leaky")).reply(500, {}, "marker outbound-token query-token");
      await reply.answer(13);
      await until(() => log().includes("marker"), log);
      assert.doesNotMatch(log(), /outbound-token|query-token|inbound-key/);
    });

    await t.test("a dead server gives errors with the caller's id", async () => {
      remote.stop();
      const answers = [session.ask(echo(14, "a")), postModern(url, modern(request(15, "tools/list")), KEY).answer(15), post(url, initialize(), KEY).answer("init")];
      // workerd does not say whether a request was sent.
      for (const answer of answers) assert.equal((await answer).error.code, runtime === "workerd" ? Code.lost : Code.unreachable);
    });
  });

  test(`${runtime}: a client that has dropped its GET can open another, at a server that allows only one`, async (t) => {
    let held;
    const script = (x) => x.subject === "GET" && (held && !held.closed ? x.reply(409) : (held = x.stream()));
    const remote = await Remote.start(t, { script });
    const session = await Session.open((await start(t, { TARGET_URL: remote.url, MCP_BRIDGE_SECRET: SECRET })).url);
    (await session.stream().opened()).close();
    const again = await session.stream().opened();
    assert.equal(again.status, 200);
    held.event(TOOLS_CHANGED);
    await again.next(TOOLS_CHANGED.method);
  });

  // A runtime may start a second instance while the first is still finishing, and that one knows nothing yet.
  const inOneInstance = (scenario, expected) => {
    let got;
    return until(async () => isDeepStrictEqual((got = await scenario()), expected), () => `${expected}, and not ${got}`);
  };

  test(`${runtime}: the server's era is probed once, and again after a refusal`, (t) =>
    inOneInstance(async () => {
      const remote = await Remote.start(t, { era: "modern", script: (x) => x.subject === "refused" && x.reply(400) });
      const { url } = await start(t, { TARGET_URL: remote.url });
      for (const message of [echo(1, "a"), echo(2, "b"), callTool(3, "refused"), echo(4, "c")]) {
        assert.equal((await postModern(url, modern(message)).done()).headers["mcp-bridge-memo"], undefined);
      }
      return remote.all.map((x) => x.subject);
    }, ["server/discover", "echo", "echo", "refused", "server/discover", "echo"]));

  for (const [code, probes] of [[-32601, 1], [-32602, 2]]) {
    test(`${runtime}: a probe that is refused with ${code} is ${probes === 1 ? "" : "not "}remembered`, (t) =>
      inOneInstance(async () => {
        const script = (x) => x.subject === "server/discover" && x.json({ jsonrpc: "2.0", id: x.message.id, error: { code, message: "no" } }, 400);
        const remote = await Remote.start(t, { script });
        const { url } = await start(t, { TARGET_URL: remote.url });
        for (const id of [1, 2]) assert.equal(textOf(await postModern(url, modern(echo(id, "a"))).answer(id)), "a");
        return remote.received("server/discover").length;
      }, probes));
  }

  test(`${runtime}: after a 303 the outcome is fetched, and the call is never sent again`, async (t) => {
    const script = (x) => {
      if (x.subject === "moved") return x.reply(303, { location: `/outcome/${x.message.id}` });
      if (x.request.url === "/outcome/1") return x.json(textResult({ id: 1 }, "there"));
      return x.request.url === "/outcome/2" && x.reply(404);
    };
    const remote = await Remote.start(t, { script });
    const session = await Session.open((await start(t, { TARGET_URL: remote.url, MCP_BRIDGE_SECRET: SECRET })).url);
    assert.equal(textOf(await session.ask(callTool(1, "moved"))), "there");
    const outcome = remote.all.at(-1);
    assert.deepEqual([outcome.request.method, outcome.body, outcome.headers["content-type"]], ["GET", "", undefined]);
    assert.ok((await session.ask(callTool(2, "moved"))).error);
    assert.equal(remote.all.filter((x) => x.subject === "moved").length, 2);
  });

  test(`${runtime}: a client's Authorization goes upstream where that is configured`, async (t) => {
    const script = (x) => x.headers.authorization !== "Bearer users-own" && x.reply(401, { "www-authenticate": 'Bearer realm="server"' });
    const remote = await Remote.start(t, { script });
    const { url } = await start(t, { TARGET_URL: remote.url, MCP_BRIDGE_FORWARD_AUTH: "1", MCP_BRIDGE_API_KEY: "inbound-key" });
    const call = (headers) => postModern(url, modern(echo(1, "hello")), headers).done();
    assert.equal((await call(KEY)).status, 401);
    assert.deepEqual(remote.all, []);
    const refused = await call({ "x-api-key": "inbound-key", authorization: "Bearer stale" });
    assert.deepEqual([refused.status, refused.headers["www-authenticate"]], [401, 'Bearer realm="server"']);
    assert.equal(textOf((await call({ "x-api-key": "inbound-key", authorization: "Bearer users-own" })).all[0]), "hello");
  });
}

const TARGET_URL = (await Remote.start({ after })).url;
const MISTAKES = [
  ["TARGET_URL", {}],
  ["TARGET_URL", { TARGET_URL: "example.com/hidden-value" }],
  ["MCP_BRIDGE_ALLOW_TOOL", { TARGET_URL, MCP_BRIDGE_ALLOW_TOOL: "" }],
  ["MCP_BRIDGE_API_KEY", { TARGET_URL, AUTH: "Bearer hidden-value" }],
  ["MCP_BRIDGE_SECRET", { TARGET_URL }],
  ["MCP_BRIDGE_SECRET", { TARGET_URL, MCP_BRIDGE_SECRET: "hidden-value" }],
];

for (const runtime of ["wasmtime", "workerd"]) {
  test(`${runtime}: a bad configuration gives a 500 that names the variable`, async (t) => {
    for (const [name, variables] of MISTAKES) {
      const { status, body } = await post((await RUNTIMES[runtime](t, variables)).url, initialize()).done();
      assert.equal(status, 500);
      assert.ok(body.includes(name) && !body.includes("hidden-value"), body);
    }
  });
}
