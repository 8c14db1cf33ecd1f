// The edge before a server that stands behind a load balancer, and behind a load balancer itself.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connectCaller, ERAS } from "../deploy/clients.ts";
import { BRIDGE } from "../support/bridge.ts";
import { EXAMPLES, freePort, RUNTIMES, SECRET, startOn } from "../support/edge.ts";
import { Session } from "../support/http-client.ts";
import { echo } from "../support/messages.ts";
import { balancer, Remote } from "../support/remote.ts";
import { Home } from "../support/server-lists.ts";
import { stockAnswer } from "../support/stock-answers.ts";
import { addKey } from "../support/team.ts";
import { until } from "../support/wait.ts";

for (const [runtime, start] of Object.entries(RUNTIMES)) {
  for (const [disabled, sent] of [["false", ["node=1", "node=2"]], ["true", [undefined, undefined]]]) {
    test(`${runtime}: with MCP_BRIDGE_DISABLE_COOKIES=${disabled}, the sessions' cookies are ${JSON.stringify(sent)}`, async (t) => {
      const remote = await Remote.start(t, balancer());
      const { url } = await start(t, { MCP_BRIDGE_SECRET: SECRET, TARGET_URL: remote.url, MCP_BRIDGE_DISABLE_COOKIES: disabled });
      for (const session of [await Session.open(url), await Session.open(url)]) {
        assert.equal((await session.send(echo(1, "")).done()).headers["set-cookie"], undefined);
      }
      assert.deepEqual(remote.received("echo").map((x) => x.headers.cookie), sent);
    });
  }
}

const ROLES = 'roles: { all: { allow: "*" }, some: { allow: "modern/*" } }\ncallers: { ada: all, bob: some }';
const TOOLS = { ada: ["legacy__echo", "modern__echo"], bob: ["modern__echo"] };

/** `served` gives its audit, which has the arguments of each call. */
async function startReplica(t, home, name, port) {
  const files = { "--servers": "list.json", "--keys": "keys.json", "--access": "access.yaml", "--audit": name };
  const flags = Object.entries(files).flatMap(([flag, file]) => [flag, home.path(file)]);
  const running = await startOn(t, port, [BRIDGE, "edge", "--port", String(port), "--merge", "--audit-arguments", ...flags], { MCP_BRIDGE_SECRET: SECRET });
  return { ...running, served: () => readFileSync(home.path(name), "utf8") };
}

async function startNginx(t, home, replicas) {
  const port = await freePort();
  const site = readFileSync(join(EXAMPLES, "replicas/edge.nginx.conf"), "utf8")
    .replace(/:800([123])\b/g, (_, number) => `:${replicas[number - 1].port}`)
    .replace("listen 8000", `listen 127.0.0.1:${port}`);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${home.path(name)};`);
  home.write({ "nginx.conf": `daemon off; master_process off; pid ${home.path("pid")}; events {} http { ${folders.join("")} access_log off; ${site} }` });
  return startOn(t, port, ["nginx", "-e", "stderr", "-c", home.path("nginx.conf")]);
}

test("replicas behind nginx serve a merged list with roles, and lose no call while one is stopped and replaced", async (t) => {
  const textSentTo = ({ message }) => message.params.arguments.text;
  const held = [];
  const startServer = (era) =>
    Remote.start(t, { era, script: (x) => x.subject === "echo" && textSentTo(x).startsWith("held") && held.push(() => x.json(stockAnswer(x.message, era))) });
  const [legacy, modern] = [await startServer("legacy"), await startServer("modern")];
  const home = new Home(t, { "access.yaml": ROLES, "list.json": { mcpServers: { legacy: { url: legacy.url }, modern: { url: modern.url } } } });
  const keys = { ada: addKey(home, "ada"), bob: addKey(home, "bob") };
  const replicas = [];
  for (const name of ["first", "second", "third"]) replicas.push(await startReplica(t, home, name, await freePort()));
  const nginx = await startNginx(t, home, replicas);

  const callers = [];
  for (const name of Object.keys(keys)) {
    for (const revision of ERAS) callers.push({ name, ...(await connectCaller(t, revision, nginx.url, keys[name])) });
  }
  /** Asks once for each replica, since nginx takes them in turn. */
  async function checkRoles() {
    for (const { name, tools, call } of callers) {
      for (let turn = 0; turn < replicas.length; turn++) assert.deepEqual(await tools(), TOOLS[name]);
      if (name === "bob") for (let turn = 0; turn < replicas.length; turn++) await assert.rejects(call("legacy__echo", "forbidden"), /Unknown tool/);
    }
  }
  await checkRoles();

  const [sent, lost] = [[], []];
  async function callOnce({ name, call }, kind) {
    const text = `${kind} ${sent.length}`;
    const tool = TOOLS[name][sent.push(text) % TOOLS[name].length];
    const answer = await call(tool, text).catch(String);
    if (answer !== text) lost.push(`${text}: ${answer}`);
  }

  // The servers hold these calls until after the signal, so that every replica has some open.
  const work = [];
  for (const caller of callers) {
    for (let turn = 0; turn < replicas.length; turn++) {
      work.push(callOnce(caller, "held"));
      await until(() => held.length === work.length, "the call to reach its server");
    }
  }
  let isCalling = true;
  t.after(() => (isCalling = false));
  work.push(...callers.map(async (caller) => {
    while (isCalling) await callOnce(caller, "steady");
  }));
  await until(() => replicas.every(({ served }) => served().includes("steady")), "every replica to serve the steady calls");

  const [old] = replicas;
  old.child.kill("SIGTERM");
  await until(() => old.log().includes("got SIGTERM"), "the replica to begin stopping");
  for (const release of held) release();
  await until(() => old.child.exitCode !== null, "the replica to exit");
  const replacement = await startReplica(t, home, "replacement", old.port);
  await until(() => replacement.served().includes("steady"), "the replacement to serve a call");
  isCalling = false;
  await Promise.all(work);

  assert.deepEqual(lost, [], `${lost.join("\n")}\n${nginx.log()}`);
  assert.equal(old.child.exitCode, 0);
  assert.match(old.served(), /held/);
  await checkRoles();
  assert.deepEqual([legacy, modern].flatMap((server) => server.received("echo").map(textSentTo)).sort(), sent.sort());
});
