// Server requests reach the client that caused them, or end the call with an error.
import assert from "node:assert/strict";
import { test } from "node:test";
import { serve } from "../support/bridge.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { until } from "../support/wait.ts";
import { connectClient } from "./clients.ts";
import { fixture, ROUTES } from "./routes.ts";
import { NEEDS_SCHEMAS, violations } from "./schema.ts";

test("two modern clients at once on one legacy child are each sent their own request", async (t) => {
  // For the length of the grace, an unanswered call may still own the next server request.
  const { url } = await serve(t, ["--cancel-grace", "200ms", "--", ...fixture(LEGACY)]);
  let asked = 0;
  // Neither answers until both hold a server request, so both calls are open at the child together.
  const beforeAnswer = () => (asked++, until(() => asked % 2 === 0, "the other client's question"));
  const [left, right] = await Promise.all(["left", "right"].map((name) => connectClient(t, MODERN, { url }, { name, beforeAnswer })));

  await t.test("one after the other", async () => {
    const first = left.call("elicit", { message: "port" });
    await Promise.race([first, until(() => asked, "the first question")]);
    assert.deepEqual(await Promise.all([first, right.call("elicit", { message: "starboard" })]), ["left on port", "right on starboard"]);
  });

  await t.test("at the same moment, now that the tool is known to ask", async () => {
    for (let round = 0; round < 5; round++) {
      const answers = await Promise.all([left.call("elicit", { message: `L${round}` }), right.call("elicit", { message: `R${round}` })]);
      assert.deepEqual(answers, [`left on L${round}`, `right on R${round}`]);
    }
  });
});

for (const [route, reach] of Object.entries(ROUTES)) {
  for (const [client, server] of [[MODERN, LEGACY], [LEGACY, MODERN]]) {
    test(`${route}: a ${client} client that cannot answer a ${server} server gets an error that names the capability`, async (t) => {
      const peer = await connectClient(t, client, await reach(t, fixture(server)), { mute: true });
      await assert.rejects(peer.call("sample", { prompt: "tides" }), client === MODERN ? { code: -32021, data: { requiredCapabilities: { sampling: {} } } } : /sampling/);
      assert.equal(await peer.call("echo", { text: "still here" }), "still here");
      await t.test("which fits the schema", NEEDS_SCHEMAS, () => assert.deepEqual(violations("client", client, peer.wire), []));
    });
  }
}
