// `access check`, the file that it reads, and that the bridge keeps to its word.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { listOf } from "../support/merged.ts";
import { callTool } from "../support/messages.ts";
import { Home } from "../support/server-lists.ts";
import { addKey, DOORS, TEAM, throughCallTool } from "../support/team.ts";

const ROLES = `roles:
  admin: { allow: ["*"] }
  reader:
    allow: ["git/*", "files/read_*", "gti/log"]
    deny:
      - git/git_push
    rate: 60/min
callers:
  ada: [admin]
  sub:7: [admin, reader]
groups:
  engineering: [reader]
`;
const check = (t, home, ...args) => runToEnd(t, ["access", "check", ...args, "--access", "access.yaml"], home.options());

for (const [form, text] of Object.entries({
  "a clean file": ROLES,
  "a byte order mark and CRLF": `\ufeff${ROLES.replaceAll("\n", "\r\n")}`,
  "other letter case": ROLES.replace("roles:", "Roles:").replace("deny:", "DENY:").replace("ada: [admin]", "Ada: Admin").replace("/min", " / Minute"),
})) {
  test(`with ${form}, check says which line decided`, async (t) => {
    const home = new Home(t, { "access.yaml": text });
    for (const [args, code, said] of [
      [["ada", "git/git_push"], 0, "yes: the role admin allows * (access.yaml, line 2)"],
      [["sub:7", "git/git_push"], 1, "no: the role reader denies git/git_push (access.yaml, line 6)"],
      [["sub:8", "files/read_file", "--group", "engineering"], 0, "yes: the role reader allows files/read_* (access.yaml, line 4)"],
      [["sub:8", "files/erase", "--group", "engineering"], 1, "no: no role of sub:8 allows it; the roles are reader"],
      [["sub:8", "git/git_log"], 1, "no: sub:8 has no role in access.yaml"],
    ]) {
      const outcome = await check(t, home, ...args);
      assert.deepEqual([outcome.code, outcome.stdout.trim()], [code, said]);
    }
  });
}

for (const [from, to, cause] of [
  ["deny:", "denies:", /line 5: `denies` is not one of/],
  ["- git/git_push", "- git_push", /line 6: a pattern is SERVER\/NAME/],
  ["- git/git_push", "- git/git_(push|pull)", /line 6: .*only \* and \? are patterns/],
  ["60/min", "60/fortnight", /line 7: `rate` must be such as 60\/min/],
  ["ada: [admin]", "ada: [admins]", /line 9: there is no role `admins`/],
  ["sub:7:", "ADA:", /line 10: `ADA` is here twice/],
  ["groups:", "group:", /line 11: `group` is not one of/],
]) {
  test(`${to} stops check and the start, with its line`, async (t) => {
    const home = new Home(t, { "access.yaml": ROLES.replace(from, to) });
    addKey(home, "ada");
    for (const { code, stderr } of [await check(t, home, "ada", "git/log"), await runToEnd(t, ["serve", "--demo", "--port", "0", ...TEAM], home.options())]) {
      assert.equal(code, 2);
      assert.match(stderr, cause);
    }
  });
}

test("a pattern that matches no server or no tool gets a warning", async (t) => {
  const { home } = await listOf(t, { git: { tools: ["git_log", "git_pull"] }, files: { tools: ["read_file"] } });
  home.write({ "access.yaml": ROLES });
  addKey(home, "ada");
  assert.match((await check(t, home, "ada", "git/log", "--servers", "list.json")).stderr, /the pattern gti\/log on line 4 matches no server/);
  const { bridge } = await serve(t, [...TEAM, "--servers", "list.json"], home.options());
  await bridge.logged(/the pattern gti\/log on line 4 matches no server/);
  await bridge.logged(/the pattern git\/git_push on line 6 matches no tool or prompt/);
  assert.doesNotMatch(bridge.stderr, /files\/read_|pattern git\/\*/);
});

const [SERVERS, TOOLS, CALLERS] = [["git", "gitlab", "files"], ["read", "read_all", "Read", "push"], ["one", "two", "three"]];

for (const seed of [1, 2, 3]) {
  test(`for the random rules of seed ${seed}, a server gets just the calls that check allows, by any door`, async (t) => {
    let state = seed * 7919;
    const pick = (items) => items[(state = (state * 48271) % 2147483647) % items.length];
    const some = (counts, make) => Array.from({ length: pick(counts) }, make);
    const pattern = () => `${pick([...SERVERS, "*", "git*"])}/${pick([...TOOLS, "*", "*", "read*", "?ead", "*_all"])}`;
    const roles = Object.fromEntries(["a", "b", "c"].map((name) => [name, { allow: some([1, 2, 3], pattern), deny: some([0, 1], pattern) }]));
    const callers = Object.fromEntries(CALLERS.map((name) => [name, some([1, 2], () => pick(Object.keys(roles)))]));
    const { home, members } = await listOf(t, Object.fromEntries(SERVERS.map((name) => [name, { tools: TOOLS, era: pick(["legacy", "modern"]) }])));
    home.write({ "access.yaml": { roles, callers } });
    const keys = Object.fromEntries(CALLERS.map((name) => [name, addKey(home, name)]));
    const { origin } = await serve(t, [...TEAM, "--merge", "--search", "--servers", "list.json"], home.options());

    const allowed = [];
    for (let tag = 0; tag < 40; tag++) {
      const [caller, server, tool, door, way] = [CALLERS, SERVERS, TOOLS, Object.keys(DOORS), ["own path", "merged", "call_tool"]].map(pick);
      if ((await check(t, home, caller, `${server}/${tool}`)).code === 0) allowed.push(tag);
      const message = way === "call_tool" ? throughCallTool(1, `${server}__${tool}`, { tag }) : callTool(1, way === "merged" ? `${server}__${tool}` : tool, { tag });
      const ask = await DOORS[door](way === "own path" ? `${origin}/servers/${server}` : origin, keys[caller]).catch((error) => assert.match(error.message, /404/));
      await ask?.(message);
    }
    const received = Object.values(members).flatMap(({ all }) => all.flatMap((child) => child.received("tools/call")));
    assert.deepEqual(received.map(({ params }) => params.arguments.tag).sort((a, b) => a - b), allowed);
    assert.ok(allowed.length > 0 && allowed.length < 40, "the rules must allow some calls, and refuse some");
  });
}
