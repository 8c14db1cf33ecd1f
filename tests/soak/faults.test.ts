// Clients of both eras call through connect and serve, while servers are killed, connections cut and readers stalled.
// The seed fixes the calls and the faults, but not their timing. `just soak` makes the long run.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { auditLines } from "../support/audit.ts";
import { Bridge, serve } from "../support/bridge.ts";
import { readLines } from "../support/inbox.ts";
import { callTool, Code, encodeLine, initialize, INITIALIZED, modern, textOf } from "../support/messages.ts";
import { readMetrics } from "../support/metrics.ts";
import { scratchDir } from "../support/scratch.ts";
import { Home } from "../support/server-lists.ts";
import { until } from "../support/wait.ts";
import { descendants, footprint, openFiles } from "./footprint.ts";
import { startNetwork } from "./network.ts";

const IS_LONG = "SOAK_CALLS" in process.env;
const CALLS = Number(process.env.SOAK_CALLS ?? 12_000);
const [CLIENTS, IN_FLIGHT, LAPS] = [16, 4, 4];
const [CALLS_A_FAULT, CALLS_A_KILL] = [200, IS_LONG ? 20_000 : 3000];

let seed = Number(process.env.SOAK_SEED ?? 1);
const random = (below) => (seed = (seed * 48271) % 2147483647) % below;

/** A kill from outside may meet no open call, so every other one is the server's own, in the middle of a call. */
const isFatal = (tag) => tag % (2 * CALLS_A_KILL) === CALLS_A_KILL + CALLS_A_FAULT;

function stall(stream) {
  stream?.pause();
  setTimeout(() => stream?.resume(), random(500));
}

/** Every client uses the same ids, so an answer that goes to the wrong one shows by its tag. */
function startClient(t, url, isModern) {
  // A slow answer to the probe would make a modern client open a session too, whose stream looks like a leak.
  const bridge = new Bridge(t, ["connect", url, "--log-level", "none", ...(isModern ? ["--server-era", "modern"] : [])]);
  const waiting = new Map();
  let lastId = 0;
  readLines(bridge.child.stdout, (line) => {
    const message = JSON.parse(line);
    if (message.method) return;
    assert.ok(waiting.has(message.id), `answered twice, or never asked: ${line.slice(0, 300)}`);
    waiting.get(message.id)(message);
    waiting.delete(message.id);
  });
  const send = (message) => bridge.child.stdin.write(encodeLine(isModern ? modern(message) : message));
  const ask = (message) => new Promise((resolve) => (waiting.set(++lastId, resolve), send({ ...message, id: lastId })));
  const ready = isModern ? undefined : ask(initialize()).then(() => send(INITIALIZED));
  return { bridge, ask, ready };
}

/** `eras` has that of each server. Several are merged, and killed one at a time. */
async function soak(t, eras, cutsConnections = true) {
  const ledgers = scratchDir(t);
  const entries = eras.map((era) => ({ command: process.execPath, args: [join(import.meta.dirname, "server.ts"), ledgers, era] }));
  const list = new Home(t, { "list.json": { mcpServers: Object.fromEntries(entries.map((entry, place) => [`s${place}`, entry])) } }).path("list.json");
  const [isMerged, audit] = [eras.length > 1, join(scratchDir(t), "audit.jsonl")];
  const served = await serve(t, ["--log-level", "none", "--metrics", "--audit", audit, ...(isMerged ? ["--merge", "--servers", list] : ["--", entries[0].command, ...entries[0].args])]);
  const { url, links } = await startNetwork(t, served.port);
  const clients = Array.from({ length: CLIENTS }, (_, index) => startClient(t, url, index % 2));
  await Promise.all(clients.map(({ ready }) => ready));

  const faults = { kill: 0, cut: 0, stall: 0 };
  function injectFault(tag) {
    const link = [...links][random(links.size || 1)];
    if (tag % CALLS_A_KILL === CALLS_A_FAULT) {
      const servers = descendants(served.bridge.child.pid).filter((pid) => readdirSync(ledgers).includes(String(pid)));
      if (servers.length) faults.kill += Number(process.kill(servers[random(servers.length)], "SIGKILL"));
    } else if (random(2) && cutsConnections) {
      faults.cut++;
      link?.client[random(2) ? "destroy" : "resetAndDestroy"]();
    } else {
      faults.stall++;
      stall(random(2) ? link?.server : clients[random(CLIENTS)].bridge.child.stdout);
    }
  }

  /** For each tag, 0 or the error's code. */
  const outcomes = new Int32Array(CALLS);
  let [started, answered] = [0, 0];
  async function keepCalling(client, end) {
    while (started < end) {
      const tag = started++;
      if (tag % CALLS_A_FAULT === 0 && !isFatal(tag)) injectFault(tag);
      const [delay, padding] = [random(500) ? 0 : random(300), random(500) ? 0 : random(300_000)];
      const answer = await client.ask(callTool(0, isMerged ? `s${tag % eras.length}__run` : "run", { tag, delay, padding, isFatal: isFatal(tag) }));
      if (answer.error) outcomes[tag] = answer.error.code;
      else assert.equal(textOf(answer), `${tag}${" ".repeat(padding)}`);
      answered++;
    }
  }

  const pids = [served, ...clients].map(({ bridge }) => bridge.child.pid);
  const footprints = [];
  for (let lap = 1; lap <= LAPS; lap++) {
    const end = Math.floor((CALLS * lap) / LAPS);
    for (const client of clients) for (let caller = 0; caller < IN_FLIGHT; caller++) keepCalling(client, end);
    while (answered < end) {
      const before = answered;
      await until(() => answered > before, () => `an answer to one of ${started - answered} open calls`);
    }
    // Pooled connections come and go, so they are cut before descriptors are counted. Streams reconnect.
    for (const { client } of links) client.destroy();
    const isIdle = ({ descriptors, descendants }) => descendants === 2 * eras.length && descriptors <= (footprints[0]?.descriptors ?? Infinity);
    // Until serve has replied on a link, it may not have accepted it, and the first count would be too low.
    const areStreamsBack = () => links.size === CLIENTS / 2 && [...links].every(({ client, server }) => !client.destroyed && server.bytesRead > 0);
    await until(areStreamsBack, () => `one stream for each legacy client, not ${links.size}`);
    footprints.push(await until(() => [footprint(pids)].find(isIdle), () => `${JSON.stringify(footprint(pids))} to match ${JSON.stringify(footprints[0])} in lap ${lap}, with ${links.size} links:\n${openFiles(pids)}`));
  }

  const runs = new Uint8Array(CALLS);
  for (const name of readdirSync(ledgers)) for (const tag of readFileSync(join(ledgers, name), "utf8").match(/\d+/g) ?? []) runs[Number(tag)]++;
  const allowedRuns = { 0: [1], [Code.lost]: [0, 1], [Code.unreachable]: [0] };
  const counts = {};
  outcomes.forEach((outcome, tag) => {
    assert.ok(allowedRuns[outcome]?.includes(runs[tag]), `call ${tag} ended with ${outcome}, and ran ${runs[tag]} times`);
    counts[outcome] = (counts[outcome] ?? 0) + 1;
  });
  const metrics = Object.entries(await readMetrics(served.origin)).filter(([series]) => /requests_total.*tools\/call/.test(series));
  const counted = (outcome) => metrics.reduce((sum, [series, value]) => sum + (series.includes(outcome) ? value : 0), 0);
  const written = await until(() => [auditLines(audit).filter(({ event, method }) => event === "request" && method === "tools/call")].find(({ length }) => length === counted("")), "as many lines as the metrics count");
  const succeeded = written.filter(({ outcome }) => outcome === "ok").length;
  assert.equal(succeeded, counted('outcome="ok"'));
  // An answer can be lost on its way to the client, when its connection is cut.
  if (cutsConnections) assert.ok(counts[0] <= succeeded && written.length <= CALLS, `the audit has ${succeeded} successes in ${written.length} calls, and the clients ${counts[0]}`);
  else assert.deepEqual([succeeded, written.length], [counts[0], CALLS]);
  t.diagnostic(JSON.stringify({ faults, outcomes: counts, footprints }));
  assert.ok(faults.kill > 0 && counts[Code.lost] > 0 && counts[0] > 0.8 * CALLS, "the faults must bite, and most calls succeed");
  if (IS_LONG) assert.ok(footprints.at(-1).kilobytes <= 1.1 * footprints[0].kilobytes, "memory grows");
}

test(`${CALLS} calls among faults are each answered once, run at most once, and leave nothing behind`, (t) => soak(t, ["legacy"]));
test("so are those to merged servers of both eras", (t) => soak(t, ["legacy", "modern", "legacy"]));
test("with no connection cut, the audit and the metrics have just what the clients have counted", (t) => soak(t, ["legacy", "modern"], false));
