import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { post, Reply, Session } from "../support/http-client.ts";
import { callTool, Code, echo, failure, initialize, request, textOf, textResult, updated } from "../support/messages.ts";
import { metricReaches } from "../support/metrics.ts";
import { scratchFile } from "../support/scratch.ts";
import { until } from "../support/wait.ts";

const healthBecomes = (origin, status) => until(async () => (await new Reply(`${origin}/health`).done()).status === status, `/health to give ${status}`);

for (const [how, crash, cause] of [
  ["an exit", (child) => child.exit(42), /42/],
  ["a signal", (child) => process.kill(child.identity.pid, "SIGKILL"), /SIGKILL|signal:? 9/],
]) {
  test(`after ${how}, calls in flight get the status and are not repeated, and the session goes on`, async (t) => {
    const { url, child, children } = await serveScripted(t);
    const session = await Session.open(url);
    const replies = [1, 2].map((id) => session.send(callTool(id, "work")));
    await Promise.all([child.call("work"), child.call("work")]);
    crash(child);
    for (const [index, reply] of replies.entries()) {
      const { error } = await reply.answer(index + 1);
      assert.equal(error.code, Code.lost);
      assert.match(error.message, cause);
    }
    assert.equal(textOf(await session.ask(echo(3, "again"))), "again");
    const methods = (await children.next()).all.map(({ method }) => method).filter((method) => method !== "server/discover");
    assert.deepEqual(methods, ["initialize", "notifications/initialized", "tools/call"]);
  });
}

test("a crashed child's last answer is delivered, and its last stderr lines are logged even at level error", async (t) => {
  const { url, bridge, child } = await serveScripted(t, ["--log-level", "error"]);
  const reply = (await Session.open(url)).send(callTool(1, "work"));
  child.send(textResult(await child.call("work"), "last answer"));
  child.write("famous last words", "stderr");
  child.exit(1);
  assert.equal(textOf(await reply.answer(1)), "last answer");
  await bridge.logged(/famous last words/);
});

test("a restarted child gets its subscriptions and log level back, and the restart is counted", async (t) => {
  const { url, origin, child, children } = await serveScripted(t, ["--metrics"]);
  const session = await Session.listening(url);
  await session.ask(request(1, "resources/subscribe", { uri: "test://a" }));
  await session.ask(request(2, "logging/setLevel", { level: "debug" }));
  child.exit(1);
  const successor = await children.next();
  assert.equal((await successor.next("resources/subscribe")).params.uri, "test://a");
  assert.equal((await successor.next("logging/setLevel")).params.level, "debug");
  successor.send(updated("test://a"));
  await session.next("notifications/resources/updated");
  await metricReaches(origin, "mcp_bridge_restarts_total", 1);
});

test("a crash is noticed though a grandchild holds the pipes, and the grandchild is ended", async (t) => {
  const { url, child, children } = await serveScripted(t);
  const reply = (await Session.open(url)).send(callTool(1, "work"));
  await child.call("work");
  child.spawn(false);
  const grandchild = await children.next();
  child.exit(1);
  assert.equal((await reply.answer(1)).error.code, Code.lost);
  await grandchild.gone();
});

for (const [name, flags, misbehave] of [
  ["exits", [], (_, child) => child.exit(1)],
  ["refuses initialize", [], ({ id }, child) => id === undefined || child.send(failure(id, -32603, "not today"))],
  ["is silent past --init-timeout", ["--init-timeout", "1.5"], () => true],
]) {
  test(`while the child ${name}, /health gives 503 and clients get an error; then all is well`, async (t) => {
    let broken = true;
    const { url, origin } = await serveScripted(t, flags, { script: (message, child) => broken && misbehave(message, child) });
    assert.ok((await post(url, initialize()).answer("init")).error);
    await healthBecomes(origin, 503);
    broken = false;
    await healthBecomes(origin, 200);
    assert.equal(textOf(await (await Session.open(url)).ask(echo(1, "recovered"))), "recovered");
  });
}

// Only a lower bound on time is asserted: load can lengthen a wait, and never shorten it.
test("restarts back off", async (t) => {
  const starts = scratchFile(t, "");
  await serve(t, ["--server-era", "legacy", "--", "sh", "-c", 'printf . >>"$0"; exit 1', starts]);
  await until(() => statSync(starts).size >= 4, "three restarts");
  // Between the next two starts lies the fifth wait or a later one, which takes at least 0.8 s.
  const [since, count] = [performance.now(), statSync(starts).size];
  await until(() => statSync(starts).size >= count + 2, "two more restarts");
  assert.ok(performance.now() - since >= 790, `start ${count + 2} came too soon`);
});
