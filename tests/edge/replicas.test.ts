// The example configurations, under Debian's nginx.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fixture } from "../interop/routes.ts";
import { serve } from "../support/bridge.ts";
import { EXAMPLES, freePort, RUNTIMES, SECRET, startOn } from "../support/edge.ts";
import { post, Session } from "../support/http-client.ts";
import { callTool, echo, initialize, MODERN, modern, textOf, textResult } from "../support/messages.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir } from "../support/scratch.ts";
import { until } from "../support/wait.ts";

async function nginx(t, example, replicas) {
  const [dir, port] = [scratchDir(t), await freePort()];
  const site = readFileSync(join(EXAMPLES, "replicas", example), "utf8")
    .replace(/:800([123])\b/g, (_, number) => `:${replicas[number - 1].port}`)
    .replace("listen 8000", `listen 127.0.0.1:${port}`);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${dir}/${name};`);
  const logging = `log_format hops '$arg_tag $upstream_addr'; access_log ${dir}/hops hops;`;
  writeFileSync(join(dir, "conf"), `daemon off; master_process off; pid ${dir}/pid; events {} http { ${folders.join("")} ${logging} ${site} }`);
  const running = await startOn(t, port, ["nginx", "-e", "stderr", "-c", join(dir, "conf")]);
  const hops = () => (existsSync(join(dir, "hops")) ? readFileSync(join(dir, "hops"), "utf8").trim().split("\n") : []);
  return { ...running, hops };
}

test("a session uses all three edge replicas, and outlives one that is killed under load", async (t) => {
  const held = [];
  let isHolding = false;
  const remote = await Remote.start(t, { script: (x) => x.subject === "echo" && isHolding && held.push(x) });
  const variables = { TARGET_URL: remote.url, MCP_BRIDGE_SECRET: SECRET };
  const replicas = await Promise.all([1, 2, 3].map(() => RUNTIMES.wasmtime(t, variables)));
  const { url, hops } = await nginx(t, "edge.nginx.conf", replicas);
  const session = await Session.open(url);

  const outcomes = new Map();
  let [started, isRunning] = [0, true];
  const callers = Array.from({ length: 12 }, async () => {
    while (isRunning) {
      const id = ++started;
      const { all } = await post(`${url}?tag=${id}`, echo(id, String(id)), session.headers).done();
      outcomes.set(id, all[0]?.result && textOf(all[0]) === String(id));
    }
  });
  await until(() => outcomes.size >= 60, "load");
  assert.equal(new Set(hops().map((line) => line.split(" ")[1])).size, 3);

  // With every call held at the server, it is known which are in flight.
  isHolding = true;
  await until(() => held.length === callers.length, "all calls to be in flight");
  const victim = replicas[0];
  victim.child.kill("SIGKILL");
  await until(() => victim.child.signalCode, "the replica to die");
  isHolding = false;
  for (const call of held) call.json(textResult(call.message, call.message.params.arguments.text));
  const resumedAt = outcomes.size;
  await until(() => outcomes.size >= resumedAt + 60, "more load");
  isRunning = false;
  await Promise.all(callers);

  await until(() => hops().length === started + 2, "the whole log");
  const failed = [...outcomes].filter(([, isRight]) => !isRight).map(([id]) => id);
  const atVictim = held.map(({ message }) => message.id).filter((id) => hops().includes(`${id} 127.0.0.1:${victim.port}`));
  assert.ok(atVictim.length > 0);
  assert.deepEqual(failed.sort(), atVictim.sort());
  assert.deepEqual(remote.received("echo").map(({ message }) => message.id).sort(), [...outcomes.keys()].sort());
});

test("sessions and parked calls return to their own replica of serve", async (t) => {
  const replicas = await Promise.all([1, 2, 3].map(() => serve(t, ["--", ...fixture("2025-11-25")])));
  const { url, hops } = await nginx(t, "serve.nginx.conf", replicas);
  for (let client = 2; client < 18; client++) {
    const send = (message, headers) => post(url, message, headers, { localAddress: `127.0.0.${client}` }).done();
    const session = { "mcp-session-id": (await send(initialize())).headers["mcp-session-id"] };
    for (const text of ["a", "b"]) assert.equal(textOf((await send(echo(1, text), session)).all[0]), text);

    const headers = { "mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "elicit" };
    const ask = async (extra) => (await send(modern(callTool(2, "elicit", { message: "name" }, extra), { elicitation: {} }), headers)).all[0];
    const { requestState, inputRequests } = (await ask()).result;
    const inputResponses = { [Object.keys(inputRequests)[0]]: { action: "accept", content: { name: "returned" } } };
    assert.equal(textOf(await ask({ requestState, inputResponses })), "returned");
  }
  assert.ok(new Set(hops()).size > 1, "the clients are spread over the replicas");
});
