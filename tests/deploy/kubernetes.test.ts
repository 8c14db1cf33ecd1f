// The example manifest, before a real API server. There is no node, so no pod runs.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { listen } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { freePort, SECRET } from "../support/edge.ts";
import { Reply } from "../support/http-client.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { ROOT, run, start } from "./programs.ts";

const MANIFEST = join(ROOT, "examples/replicas/kubernetes.yaml");
/** How long the bridge may take to exit after its drain timeout, by docs/limits.md. */
const EXIT_SECONDS = 6;

/** Gives a function that runs kubectl on it. A warning is an error. */
async function startApiServer(owner) {
  const home = scratchDir(owner);
  const place = { cwd: home, env: { HOME: home } };
  const [store, peers] = [`http://127.0.0.1:${await freePort()}`, "http://127.0.0.1:0"];
  const etcd = await start(owner, ["etcd", `--listen-client-urls=${store}`, `--advertise-client-urls=${store}`, `--listen-peer-urls=${peers}`,
    `--initial-advertise-peer-urls=${peers}`, `--initial-cluster=default=${peers}`], place, "SIGKILL");
  await etcd.until(() => fetch(`${store}/health`).then(({ ok }) => ok, () => false), "etcd to be healthy");

  const [port, token] = [await freePort(), randomUUID()];
  const { caFile, certFile, keyFile } = makeCertificates(owner);
  writeFileSync(join(home, "tokens.csv"), `${token},tester,1,system:masters\n`);
  const server = await start(owner, ["kube-apiserver", `--etcd-servers=${store}`, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
    `--secure-port=${port}`, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", `--cert-dir=${home}`,
    `--tls-cert-file=${certFile}`, `--tls-private-key-file=${keyFile}`, "--token-auth-file=tokens.csv", "--anonymous-auth=false",
    "--service-account-issuer=test", `--service-account-key-file=${certFile}`, `--service-account-signing-key-file=${keyFile}`], place, "SIGKILL");

  const flags = [`--server=https://127.0.0.1:${port}`, `--certificate-authority=${caFile}`, `--token=${token}`, "--warnings-as-errors"];
  const kubectl = async (...args) => (await run(["kubectl", ...flags, ...args], place)).stdout;
  await server.until((output) => output.includes("Serving securely"), "the API server to listen");
  await server.until(() => kubectl("get", "--raw", "/readyz").catch(() => false), "the API server to be ready");
  await kubectl("create", "namespace", "test");
  await kubectl("label", "namespace", "test", "pod-security.kubernetes.io/warn=restricted");
  return (...args) => kubectl("--namespace=test", ...args);
}

const cleanUps = [];
let kubectl;
before(async () => (kubectl = await startApiServer({ after: (cleanUp) => cleanUps.unshift(cleanUp) })));
after(async () => {
  for (const cleanUp of cleanUps) await cleanUp();
});

const apply = async (file, ...flags) => JSON.parse(await kubectl("apply", "--validate=strict", "--output=json", "--filename", file, ...flags)).items;

test("the manifest passes strict validation and the restricted Pod Security Standard", async () => {
  const [deployment, service] = await apply(MANIFEST);
  const { metadata, spec } = deployment.spec.template;
  assert.deepEqual(service.spec.selector, metadata.labels);
  assert.equal(service.spec.ports[0].targetPort, spec.containers[0].ports[0].name);
});

test("the same checks refuse a misspelt field, and a pod that may gain privileges", async (t) => {
  const altered = (from, to) => apply(scratchFile(t, readFileSync(MANIFEST, "utf8").replace(from, to)), "--dry-run=server");
  await assert.rejects(altered("readinessProbe:", "readynessProbe:"), /unknown field "[^"]*readynessProbe"/);
  await assert.rejects(altered("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true"), /would violate PodSecurity "restricted/);
});

test("the bridge takes the pod's variables, answers its probe, and has time to drain", async (t) => {
  const [deployment] = await apply(MANIFEST, "--dry-run=server");
  const { containers: [container], terminationGracePeriodSeconds } = deployment.spec.template.spec;
  const variables = Object.fromEntries(container.env.map(({ name, value }) => [name, value]));
  const env = { ...variables, TARGET_URL: (await Remote.start(t)).url, MCP_BRIDGE_SECRET: SECRET, MCP_BRIDGE_API_KEY: randomUUID() };
  const { origin } = await listen(t, ["edge"], { env });
  assert.equal((await new Reply(origin + container.readinessProbe.httpGet.path).done()).status, 200);

  const [, drainSeconds] = /^(\d+)s$/.exec(variables.MCP_BRIDGE_DRAIN_TIMEOUT);
  assert.ok(container.lifecycle.preStop.sleep.seconds + Number(drainSeconds) + EXIT_SECONDS <= terminationGracePeriodSeconds);
  assert.equal(deployment.spec.strategy.rollingUpdate.maxUnavailable, 0);
});
