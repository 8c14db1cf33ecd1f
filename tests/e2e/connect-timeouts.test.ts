// Time is the subject here, so some tests let it pass. None asks that anything be fast.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { makeCertificates } from "../support/certificates.ts";
import { callTool, callWithProgress, Code, echo, progress, textOf, textResult, TOOLS_CHANGED } from "../support/messages.ts";
import { connected, Remote } from "../support/remote.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

const PING_INTERVAL_MS = 15_000;
const tls = makeCertificates({ after });

describe("time-outs", { concurrency: true }, () => {
  for (const [name, flags, env, begin] of [
    ["--timeout ends a call with no reply", ["--timeout", "1.5"], {}, () => {}],
    ["--timeout ends a call whose stream falls silent", ["--timeout", "1500ms"], {}, (call) => call.stream()],
    ["TIMEOUT ends a call with no reply", [], { TIMEOUT: "1.5" }, () => {}],
  ]) {
    test(`${name}, cancels it, and does not repeat it`, async (t) => {
      const { remote, client } = await connected(t, flags, { env });
      client.send(callTool(1, "work"));
      const call = await remote.next("work");
      begin(call);
      assert.equal((await client.answer(1)).error.code, Code.timeout);
      assert.equal((await remote.next("notifications/cancelled")).message.params.requestId, call.message.id);
      assert.equal(textOf(await client.ask(echo(2, "next"))), "next");
      assert.equal(remote.received("work").length, 1);
    });
  }

  test("a call that reports progress outlives the time-out, and so does an idle GET stream", async (t) => {
    const { remote, client } = await connected(t, ["--timeout", "1.5"], { holdsGet: true });
    const idle = (await remote.next("GET")).stream();
    client.send(callWithProgress(1, "work", "token"));
    const call = (await remote.next("work")).stream();
    for (let step = 0; step < 25; step++) {
      call.event(progress(call.message, step));
      await sleep(100);
    }
    call.event(textResult(call.message, "done")).end();
    assert.equal(textOf(await client.answer(1)), "done");
    idle.event(TOOLS_CHANGED);
    await client.next(TOOLS_CHANGED.method);
    assert.equal(remote.received("GET").length, 1);
  });

  test("HTTP/2 pings notice a connection that died silently, so no call hangs on it", async (t) => {
    const remote = await Remote.start(t, { tls, http2: true });
    const wires = [];
    const relay = createServer((near) => {
      wires.push(near.on("error", () => {}));
      near.pipe(connect(remote.port, "127.0.0.1").on("error", () => {})).pipe(near);
    });
    await once(relay.listen(0, "127.0.0.1"), "listening");
    t.after(() => relay.close());
    const client = await new StdioClient(t, ["connect", `https://127.0.0.1:${relay.address().port}/mcp`, "--ca-file", tls.caFile]).handshake();
    await client.ask(echo(1, ""));
    for (const wire of wires) wire.unpipe().resume();
    client.send(echo(2, "into the void"));
    await until(() => client.all.some(({ id }) => id === 2), "the pings to fail the call", PING_INTERVAL_MS);
    assert.equal((await client.answer(2)).error.code, Code.lost);
    assert.equal(textOf(await client.ask(echo(3, "fresh"))), "fresh");
  });

  test("with no time-out, a silent tool outlives the other limits", async (t) => {
    const { remote, client } = await connected(t, ["--retry-for", "0.1", "--question-timeout", "0.1"]);
    client.send(callTool(1, "work"));
    const call = await remote.next("work");
    await sleep(2500);
    call.json(textResult(call.message, "done"));
    assert.equal(textOf(await client.answer(1)), "done");
  });
});
