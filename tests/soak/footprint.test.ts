import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { post } from "../support/http-client.ts";
import { echo } from "../support/messages.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { countWorkers } from "../support/threads.ts";
import { until } from "../support/wait.ts";
import { footprint, openFiles } from "./footprint.ts";

test("the footprint counts connections, but not the workers' descriptors", async (t) => {
  const { certFile, keyFile, ca } = makeCertificates(t);
  async function afterOneCall(workers) {
    const { bridge, url, port } = await serve(t, ["--demo", "--stateless", "--workers", String(workers), "--tls-cert", certFile, "--tls-key", keyFile]);
    await post(url, echo(1, "a"), { connection: "close" }, { ca }).answer(1);
    assert.equal(countWorkers(bridge.child.pid) > 0, workers > 0);
    return { pid: bridge.child.pid, port };
  }
  const [plain, threaded] = [await afterOneCall(0), await afterOneCall(2)];
  const excess = () => footprint([threaded.pid]).descriptors - footprint([plain.pid]).descriptors;
  const files = () => openFiles([plain.pid, threaded.pid]);
  await until(() => excess() === 0, () => `as many descriptors in each:\n${files()}`);
  for (let count = 0; count < 3; count++) await RawSocket.open(t, threaded.port);
  await until(() => excess() === 3, () => `three more in the second:\n${files()}`);
});
