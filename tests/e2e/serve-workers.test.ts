import assert from "node:assert/strict";
import { after, test } from "node:test";
import { serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { post } from "../support/http-client.ts";
import { echo, textOf } from "../support/messages.ts";
import { countWorkers } from "../support/threads.ts";
import { until } from "../support/wait.ts";

const { certFile, keyFile, ca } = makeCertificates({ after });
const tls = ["--tls-cert", certFile, "--tls-key", keyFile];
const linuxOnly = { skip: process.platform !== "linux" && "reads /proc" };

for (const workers of [0, 2]) {
  test(`--workers ${workers} starts that many threads with the first TLS client, and no answer goes astray`, linuxOnly, async (t) => {
    const { bridge, url } = await serve(t, ["--demo", "--stateless", "--workers", String(workers), ...tls]);
    assert.equal(countWorkers(bridge.child.pid), 0);
    const texts = Array.from({ length: 12 }, (_, index) => String(index % 10).repeat(3 ** index));
    const answers = await Promise.all(texts.map((text) => post(url, echo(1, text), {}, { ca }).answer(1)));
    assert.deepEqual(answers.map(textOf), texts);
    await until(() => countWorkers(bridge.child.pid) === workers, `${workers} workers`);
    bridge.child.kill("SIGTERM");
    assert.equal((await bridge.exited()).code, 0);
  });
}

test("a quiet client with no TLS starts no worker", linuxOnly, async (t) => {
  const { bridge, url } = await serve(t, ["--demo", "--stateless", "--workers", "2"]);
  assert.equal(textOf(await post(url, echo(1, "near")).answer(1)), "near");
  assert.equal(countWorkers(bridge.child.pid), 0);
});
