// Keys on the command line: where they come from, and that no mistake prints one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { listen, runToEnd, serve } from "../support/bridge.ts";
import { post } from "../support/http-client.ts";
import { initialize } from "../support/messages.ts";
import { connected, Remote } from "../support/remote.ts";
import { scratchFile } from "../support/scratch.ts";

const SECRET = "s3cr3t-k3y";

async function admitted(url, keys) {
  const statuses = await Promise.all(keys.map(async (key) => (await post(url, initialize(), { "x-api-key": key }).done()).status));
  assert.ok(statuses.every((status) => [200, 401].includes(status)), String(statuses));
  return keys.filter((_, place) => statuses[place] === 200);
}

for (const verb of ["serve", "edge"]) {
  test(`${verb} --api-key takes variables and files, and @@ is a plain @`, async (t) => {
    const file = scratchFile(t, "\ufeff# Alice\r\nfirst\r\n\r\n  ${LITERAL}  \r\nlast");
    const server = verb === "serve" ? "--demo" : (await Remote.start(t)).url;
    const env = { KEY: "@from-variable", FILE: file, MCP_BRIDGE_SECRET: "x".repeat(32) };
    const { url } = await listen(t, [verb, server, "--api-key", "${KEY}", "--api-key", "@${FILE}", "--api-key=@@at"], { env });
    const good = ["@from-variable", "first", "${LITERAL}", "last", "@at"];
    assert.deepEqual(await admitted(url, [...good, "${KEY}", `@${file}`, "@@at", "# Alice"]), good);
  });
}

test("MCP_BRIDGE_API_KEY is the key as it stands, with a warning if it looks unexpanded", async (t) => {
  const { url, bridge } = await serve(t, ["--demo"], { env: { MCP_BRIDGE_API_KEY: "${KEY}", KEY: "other" } });
  assert.deepEqual(await admitted(url, ["${KEY}", "other"]), ["${KEY}"]);
  await bridge.logged(/looks like a variable's name/);
});

test("mcp-proxy's MCP_PROXY_API_KEY guards an endpoint that has no key of ours", async (t) => {
  const env = { MCP_PROXY_API_KEY: "theirs" };
  assert.deepEqual(await admitted((await serve(t, ["--demo"], { env })).url, ["theirs", "wrong"]), ["theirs"]);
  assert.deepEqual(await admitted((await serve(t, ["--demo", "--api-key", "ours"], { env })).url, ["theirs", "ours"]), ["ours"]);
  await assert.rejects(serve(t, ["--demo"], { env: { MCP_PROXY_API_KEY: "" } }), /the API key is empty/);
});

for (const [flag, value, content] of [["--auth", "Bearer ${KEY}"], ["--oauth2Bearer", "${KEY}"], ["--auth", "@${FILE}", `Bearer ${SECRET}\r\n`], ["--oauth2Bearer", "@${FILE}", `${SECRET}\n`]]) {
  test(`${flag} ${value} sends the secret`, async (t) => {
    const { remote } = await connected(t, [flag, value], { env: { KEY: SECRET, FILE: scratchFile(t, content ?? "") } });
    assert.equal(remote.all[0].headers.authorization, `Bearer ${SECRET}`);
  });
}

// Arguments have | between them.
for (const [line, cause, content = ""] of [
  ["serve|--demo|--api-key|${ABSENT}", /ABSENT.*--api-key.*not set/],
  ["serve|--demo|--api-key|${EMPTY}", /key is empty/],
  ["serve|--demo|--api-key|${ABSENT:-SECRET}", /\$\{NAME\}/],
  ["serve|--demo|--api-key|@absent.txt", /absent\.txt/],
  ["serve|--demo|--api-key|@SECRET", /write @@/],
  ["serve|--demo|--api-key|@FILE", /is empty/, "# None yet\n\n"],
  ["serve|--demo|--api-key|@FILE", /line 2: /, "first\nSECRET # Alice"],
  ["serve|--demo|--api-key|--SECRET", /--api-key needs a value/],
  ["serve|--api-key|Bearer|SECRET|--|cat", /--api-key was split/],
  ["serve|--demo|--api-key SECRET", /argument 3 joins --api-key/],
  ["serve|--demo|--header|Authorization:|Bearer|SECRET", /--header is not supported/],
  ["serve|--demo|--cors|URL?key=SECRET", /is not an origin/],
  ["serve|--demo|--oauth-issuer|https://user:SECRET@login.example", /--oauth-issuer/],
  ["serve|--demo|--base-url|https://user:SECRET@proxy.example", /--base-url/],
  ["connect|URL|--auth|@FILE", /must have one line/, "SECRET\nSECRET"],
  ["connect|URL|--header-file|Authorization: Bearer SECRET", /--header-file: cannot read/],
  ["connect|URL|--header|Authorization|Bearer|SECRET", /one argument/],
  ['connect|URL|--static-oauth-client-info|{"client_secret":|"SECRET"}', /one argument/],
  ["connect|URL|3334|SECRET", /argument 4 is not expected/],
  ["connect|--keep-alive|URL?key=SECRET", /--keep-alive/],
  ["connect|URL|--header|X-Pin:|1234", /X-Pin header was split/],
  ["connect|URL|--header|X-Key:|--SECRET", /X-Key header was split/],
  ["connect URL --auth SECRET", /argument 1 joins connect/],
  ["URL?key=SECRET", /not a verb.*connect URL/],
  ...["connect", "edge", "doctor", "login", "logout", "run|bridge.wasm", "run|bridge.wasm|connect"].flatMap((verb) => [
    [`${verb}|URL|--header|Authorization:|Bearer|SECRET`, /Authorization header was split/],
    [`${verb}|-H|"Authorization:Bearer|SECRET"|URL`, /Authorization header was split/],
    [`${verb}|URL|--header=X-Key:|SECRET`, /X-Key header was split/],
    [`${verb}|URL|--auth|Bearer|SECRET`, /--auth was split/],
    [`${verb}|URL|--header Authorization: Bearer SECRET`, /joins --header/],
  ]),
]) {
  test(`${line.replaceAll("|", " ")} names the cause, and no secret`, async (t) => {
    const values = { URL: (await Remote.start(t)).url, SECRET, FILE: scratchFile(t, content.replaceAll("SECRET", SECRET)) };
    const { code, stdout, stderr } = await runToEnd(t, line.replace(/URL|SECRET|FILE/g, (name) => values[name]).split("|"), { env: { EMPTY: "" } });
    assert.deepEqual([code, stdout], [2, ""], stderr);
    assert.match(stderr, cause);
    assert.ok(!stderr.includes(SECRET), stderr);
  });
}

test("an empty header before the URL is no split one, nor are a command's own arguments", async (t) => {
  const { url } = await Remote.start(t);
  assert.equal((await runToEnd(t, ["connect", "--header", "X-Empty:", url])).code, 0);
  assert.equal((await runToEnd(t, ["stdio", "echo", "--header", "A:", "b"])).stdout, "--header A: b\n");
});
