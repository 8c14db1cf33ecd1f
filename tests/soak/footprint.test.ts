import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { RawSocket } from "../support/raw-socket.ts";
import { countWorkers } from "../support/threads.ts";
import { until } from "../support/wait.ts";
import { footprint, openFiles } from "./footprint.ts";

test("the footprint counts a connection, but not the workers that it starts", async (t) => {
  const { certFile, keyFile } = makeCertificates(t);
  const { bridge, port } = await serve(t, ["--demo", "--workers", "2", "--tls-cert", certFile, "--tls-key", keyFile]);
  const pids = [bridge.child.pid];
  const before = footprint(pids).descriptors;
  assert.equal(countWorkers(pids[0]), 0);
  await RawSocket.open(t, port);
  await until(() => countWorkers(pids[0]) === 2, "the workers");
  assert.equal(footprint(pids).descriptors, before + 1, openFiles(pids));
});
