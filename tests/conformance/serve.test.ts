// The server scenarios of each revision through `serve`, with a child of the same era and of the other: alone, and merged.
import assert from "node:assert/strict";
import { test } from "node:test";
import { fixture, merging } from "../interop/routes.ts";
import { serve } from "../support/bridge.ts";
import { LEGACY, MODERN } from "../support/messages.ts";
import { assertVerdict, excusedChecks, required, runScenarios } from "./suite.ts";

const REVISIONS = [
  { revision: LEGACY, count: 30, unscored: ["server-session-lifecycle", "json-schema-2020-12"] },
  { revision: MODERN, count: 37, unscored: ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"] },
];

const ROUTES = { serve: (_t, server) => ["--", ...server], "serve --merge": merging };

for (const [route, flags] of Object.entries(ROUTES)) {
  for (const { revision, count, unscored } of REVISIONS) {
    for (const child of [LEGACY, MODERN]) {
      test(`the ${revision} scenarios through ${route}, with a ${child} child`, async (t) => {
        const { url } = await serve(t, flags(t, fixture(child, "--content", import.meta.resolve("./content.ts"))));
        const { checks } = await runScenarios(t, ["server", "--url", url, "--requirements", revision]);
        const scored = required("server", revision);
        assert.equal(scored.length, count);
        for (const scenario of [...scored, ...unscored]) {
          await t.test(scenario, () => assertVerdict(checks.get(scenario), revision === MODERN && child === LEGACY ? excusedChecks(scenario) : []));
        }
      });
    }
  }
}
