import assert from "node:assert/strict";
import { test } from "node:test";
import { Children, serveScripted } from "../support/children.ts";
import { postModern, Session } from "../support/http-client.ts";
import { Code, echo, failure, META, modern, MODERN, request, success, textOf } from "../support/messages.ts";
import { connectScripted } from "../support/remote.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { stockAnswer } from "../support/stock-answers.ts";
import { until } from "../support/wait.ts";

const PROBE = "server/discover";
const discover = modern(request(1, PROBE));
const onProbe = (act) => (message, child) => message.method === PROBE && act(message, child);

/** Servers, each of which must end up serving clients of both eras. */
const CHILDREN = {
  "a legacy child that refuses the probe": {},
  "a legacy child that refuses the probe as invalid": { script: onProbe(({ id }, child) => child.send(failure(id, Code.invalidParams, "Invalid request parameters"))) },
  "a legacy child that ignores the probe": { script: onProbe(() => true) },
  "a legacy child that exits on the probe": { script: (message, child) => child.received(PROBE).length && child.exit(1) },
  "a legacy child that answers anything with an empty result": { script: onProbe(({ id }, child) => child.send(success(id, {}))) },
  "a modern child": { era: "modern" },
};

async function assertServesBothEras(url) {
  const answer = await postModern(url, modern(echo(1, "modern"))).answer(1);
  assert.deepEqual([textOf(answer), answer.result.resultType], ["modern", "complete"]);
  assert.equal(textOf(await (await Session.open(url)).ask(echo(1, "legacy"))), "legacy");
}

for (const [name, options] of Object.entries(CHILDREN)) {
  test(`serve puts ${name} before clients of both eras`, async (t) => {
    await assertServesBothEras((await serveScripted(t, [], options)).url);
  });

  test(`stdio --translate puts ${name} before a client of the other era`, async (t) => {
    const client = new StdioClient(t, ["stdio", "--translate", ...(await Children.prepare(t, options)).command]);
    if (options.era === "modern") await client.handshake();
    else assert.ok((await client.ask(discover)).result.supportedVersions.includes(MODERN));
    assert.equal(textOf(await client.ask(options.era === "modern" ? echo(2, "across") : modern(echo(2, "across")))), "across");
  });
}

test("serve finds a modern child that ignores initialize", async (t) => {
  await assertServesBothEras((await serveScripted(t, [], { era: "modern", script: ({ method }) => method === "initialize" })).url);
});

for (const era of ["legacy", "modern"]) {
  test(`a ${era} child that is slow to start gets both openings, and its replies decide`, async (t) => {
    let awake = false;
    const { url, child, children } = await serveScripted(t, [], { era, script: () => !awake });
    await Promise.all([child.next(PROBE), child.next("initialize")]);
    awake = true;
    for (const message of child.all) child.send(stockAnswer(message, era));
    await assertServesBothEras(url);
    assert.equal(children.all.length, 1);
  });

  test(`--server-era ${era} sends the child nothing of the other era`, async (t) => {
    const { url, child } = await serveScripted(t, ["--server-era", era], { era });
    await assertServesBothEras(url);
    assert.deepEqual(child.received(era === "legacy" ? PROBE : "initialize"), []);
  });

  test(`connect finds a ${era} server for a client of the other era, with or without --server-era`, async (t) => {
    for (const flags of [[], ["--server-era", era]]) {
      const { remote, client } = await connectScripted(t, flags, { era });
      if (era === "modern") await client.handshake();
      assert.equal(textOf(await client.ask(era === "modern" ? echo(1, "across") : modern(echo(1, "across")))), "across");
      assert.equal(remote.received("echo").at(-1).message.params._meta?.[`${META}protocolVersion`], era === "modern" ? MODERN : undefined);
      if (flags.length) assert.deepEqual(remote.received(era === "legacy" ? PROBE : "initialize"), []);
    }
  });
}

test("a sessionless legacy server that takes a modern-shaped tools/list is still found to be legacy", async (t) => {
  const lenient = (x) => x.message?.id !== undefined && x.json(stockAnswer(x.message, "legacy"));
  const { remote, client } = await connectScripted(t, [], { script: (x) => lenient(x) || x.reply(x.message ? 202 : 405) });
  const { result } = await client.ask(modern(request(1, "tools/list")));
  assert.deepEqual([result.resultType, result.ttlMs, result.cacheScope, remote.received("initialize").length], ["complete", 0, "private", 1]);
});

test("a remote legacy server that never answers the probe is found all the same", async (t) => {
  const { client } = await connectScripted(t, [], { script: (x) => x.subject === PROBE });
  assert.ok((await client.ask(discover)).result.supportedVersions.includes(MODERN));
});

test("stdio without --translate adds and translates nothing", async (t) => {
  const children = await Children.prepare(t);
  const client = new StdioClient(t, ["stdio", ...children.command]);
  assert.equal((await client.ask(discover)).error.code, Code.methodNotFound);
  assert.deepEqual((await children.next()).lines, [JSON.stringify(discover)]);
});

for (const [how, ignore] of Object.entries({ "is silent": () => true, "says 202": (x) => x.reply(202), "opens a silent stream": (x) => x.stream() })) {
  test(`a legacy client reaches a modern server that ${how} to initialize`, async (t) => {
    const { remote, client } = await connectScripted(t, [], { era: "modern", script: (x) => x.subject === "initialize" && ignore(x) });
    assert.equal(textOf(await (await client.handshake()).ask(echo("init", "across"))), "across");
    await until(() => remote.all[0].closed, "initialize to be given up");
    assert.deepEqual(remote.received("notifications/cancelled"), []);
  });
}

test("a legacy client reaches a modern child that ignores initialize", async (t) => {
  const { command } = await Children.prepare(t, { era: "modern", script: ({ method }) => method === "initialize" });
  const client = await new StdioClient(t, ["stdio", "--translate", ...command]).handshake();
  assert.equal(textOf(await client.ask(echo(1, "across"))), "across");
});

test("a slow legacy child that the probe kills is started again, and not probed", async (t) => {
  const children = await Children.prepare(t, { script: (_, child) => child === children.all[0] });
  const client = new StdioClient(t, ["stdio", "--translate", ...children.command]);
  const [greeted, first] = [client.handshake(), await children.next()];
  await first.next(PROBE);
  first.send(stockAnswer(first.all[0], "legacy"));
  first.exit(1);
  assert.equal(textOf(await (await greeted).ask(echo(1, "second"))), "second");
  assert.deepEqual(children.all[1].received(PROBE), []);
});
