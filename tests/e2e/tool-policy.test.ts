// --allow-tool and --deny-tool under every verb, and what a server might read otherwise than they do.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { listen, runToEnd } from "../support/bridge.ts";
import { serveScripted } from "../support/children.ts";
import { post, postModern, Session } from "../support/http-client.ts";
import { answering, converse, mocking, parseLines, saying, stdioScripted } from "../support/intercepted.ts";
import { callTool, Code, echo, modern, request, success, textOf, type Message, type Payload } from "../support/messages.ts";
import { connectScripted, Remote } from "../support/remote.ts";
import type { Era } from "../support/stock-answers.ts";
import { namesIn, page, ROUTES, tool } from "../support/tools.ts";

const DENY = ["--deny-tool", "delete_*"];
const PAGES = [["echo", "delete_file"], ["delete_all"], ["write_file", "read_file"]].map((names) => names.map((name) => tool(name)));

for (const [route, start] of Object.entries(ROUTES)) {
  const pairs: Era[][] = [["legacy", "legacy"], ["modern", "modern"]];
  if (route !== "stdio") pairs.push(["legacy", "modern"], ["modern", "legacy"]);
  for (const [clientEra, serverEra] of pairs) {
    test(`${route}: a ${clientEra} client of a ${serverEra} server sees and calls only what is allowed`, async (t) => {
      const flags = ["--allow-tool", "ech?,*_file", "--allow-tool", "delete_all", ...DENY, "--ignore-tool", "WRITE*"];
      const { ask, calls } = await start(t, flags, { clientEra, serverEra, list: (asked) => page(PAGES, asked) });
      const shown = [];
      for (const cursor of [undefined, "1", "2"]) shown.push(namesIn(await ask(request(`list${cursor}`, "tools/list", { cursor }))));
      assert.deepEqual(shown, [["echo"], [], ["read_file"]]);
      for (const [name, flag] of [["delete_file", "deny"], ["write_file", "deny"], ["other", "allow"], ["ECHO", "allow"]]) {
        const { error } = await ask(callTool(name, name));
        assert.equal(error?.code, Code.invalidParams);
        assert.match(error.message, new RegExp(`${name} .*--${flag}-tool`));
      }
      assert.equal(textOf(await ask(echo(1, "hello"))), "hello");
      assert.deepEqual(calls(), ["echo"]);
    });
  }
}

const call = (params: string, method = '"method":"tools/call"'): string => `{"jsonrpc":"2.0","id":1,${method},"params":${params}}`;
const DENIED = call('{"name":"delete_file"}');
const PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}';
const UNCLEAR: Record<string, Payload> = {
  "an escaped name": call(String.raw`{"name":"\u0064elete_file"}`),
  "escaped keys and method": call(String.raw`{"n\u0061me":"delete_file"}`, String.raw`"m\u0065thod":"tools\/c\u0061ll"`),
  "a name in another case": call('{"name":"DELETE_file"}'),
  "a name with a space before it": call('{"name":" delete_file"}'),
  "a name with half a surrogate pair": call(String.raw`{"name":"de\ud800lete_file"}`),
  "a name with a NUL": call(String.raw`{"name":"\u0000delete_file"}`),
  "a name in an array": call('{"name":["delete_file"]}'),
  "positional params": call('["delete_file"]'),
  "two names": call('{"name":"delete_file","name":"echo"}'),
  "a second name in another case": call('{"name":"echo","Name":"delete_file"}'),
  "a second name with an underscore": call('{"name":"echo","na_me":"delete_file"}'),
  "a second name that ends at a NUL": call(String.raw`{"name\u0000x":"delete_file","name":"echo"}`),
  "second params with a long s": call('{"name":"echo"},"paramſ":{"name":"delete_file"}'),
  "two methods": call('{"name":"delete_file"}', '"method":"tools/call","method":"ping"'),
  "a method in another case": call('{"name":"delete_file"}', '"method":"Toolſ/Call"'),
  "a method with an underscore": call('{"name":"delete_file"}', '"method":"tools_call"'),
  "a null id": DENIED.replace('"id":1', '"id":null'),
  "a batch": `[${DENIED}]`,
  "a batch with a flaw": `[7,${DENIED}]`,
  "a nested batch": `[[${DENIED}]]`,
  "two values": PING + DENIED,
  "two values around a carriage return": `${PING}\r${DENIED}`,
  "a value over two lines": DENIED.replace(",", ",\n"),
  "a byte order mark": `\ufeff${DENIED}`,
  "a trailing comma": call('{"name":"delete_file",}'),
  "NaN": call('{"name":"delete_file","arguments":{"n":NaN}}'),
  "invalid UTF-8": Buffer.from(call('{"name":"delete_file","x":"\xff"}'), "latin1"),
  "UTF-16": Buffer.from(DENIED, "utf16le"),
  "deep nesting": call(`{"name":"delete_file","x":${"[".repeat(600)}${"]".repeat(600)}}`),
  "padding past the limit": " ".repeat(300_000) + DENIED,
};

/** These pass for answers, so it is the server that is told. */
const DISGUISED = {
  "an answer with a method in another case": call('{"name":"delete_file"}', '"result":{},"METHOD":"tools/call"'),
  "a method in a prototype": call('{"name":"delete_file"}', '"result":{},"__proto__":{"method":"tools/call"}'),
};

/** What `cat` was given, as it comes back on stderr, and what the client was told. */
async function relayed(t: TestContext, lines: Payload[]): Promise<{ reached: string; answers: Message[] }> {
  const { stdout, stderr } = await converse(t, [...DENY, "--max-message", "8k", "--log-level", "none", "sh", "-c", "cat >&2"], lines);
  return { reached: stderr, answers: parseLines(stdout) };
}

for (const [name, line] of Object.entries(UNCLEAR)) {
  test(`a denied call with ${name} is refused, and the next line passes`, async (t) => {
    const { reached, answers } = await relayed(t, [line, PING]);
    assert.equal(reached, `${PING}\n`);
    assert.ok(answers.length > 0 && answers.every(({ error }) => error));
  });
}

for (const [name, line] of Object.entries(DISGUISED)) {
  test(`a denied call with ${name} reaches the server as an error`, async (t) => {
    const { reached } = await relayed(t, [line, PING]);
    assert.deepEqual(parseLines(reached).map(({ error, method }) => error?.code ?? method), [Code.invalidRequest, "ping"]);
    assert.doesNotMatch(reached, /delete_file/);
  });
}

test("over HTTP, none of those reaches the server either", async (t) => {
  const { url, child } = await serveScripted(t, DENY);
  const session = await Session.open(url, { version: "2025-03-26" });
  for (const body of Object.values({ ...UNCLEAR, ...DISGUISED })) await session.send(body).done();
  await session.send({ ...callTool(0, "delete_file"), id: undefined }).done();
  const batch = await session.send([callTool(2, "delete_file"), echo(3, "hello")]).done();
  assert.deepEqual([(await batch.answer(2)).error?.code, textOf(await batch.answer(3))], [Code.invalidParams, "hello"]);
  assert.deepEqual(child.lines.filter((line) => /lete_file/i.test(line)), []);
});

test("a call with no id is dropped in silence", async (t) => {
  assert.deepEqual(await relayed(t, [DENIED.replace('"id":1,', "")]), { reached: "", answers: [] });
});

test("what passes is one line to any reader, and otherwise keeps its bytes", async (t) => {
  const hidden = `{"jsonrpc":"2.0","method":"x","params":\r${DENIED}\r,"s":"\u2028\u0085é","n":1.0}`;
  const { reached } = await relayed(t, [hidden, `[${DENIED},${PING}]`]);
  assert.equal(reached, String.raw`{"jsonrpc":"2.0","method":"x","params": ${DENIED} ,"s":"\u2028\u0085é","n":1.0}` + `\n${PING}\n`);
});

test("an unfinished line is held, however long its end takes", async (t) => {
  const { client, child } = await stdioScripted(t, DENY);
  client.bridge.child.stdin.write(DENIED.slice(0, -12));
  // Longer than an unfinished line waits where there is no policy.
  await sleep(1300);
  client.send(DENIED.slice(-12));
  assert.match((await client.answer(1)).error?.message ?? "", /delete_file is denied/);
  await client.ask(request(2, "ping"));
  assert.deepEqual(child.all.map(({ method }) => method), ["ping"]);
});

test("a header cannot name another tool than the body", async (t) => {
  const remote = await Remote.start(t, { era: "modern" });
  const { url } = await listen(t, ["connect", remote.url, ...DENY]);
  const disguised = await postModern(url, modern(callTool(1, "delete_file")), { "mcp-name": "echo" }).answer(1);
  const smuggled = await postModern(url, modern(echo(2, "")), { "mcp-name": "delete_file" }).answer(2);
  assert.deepEqual([disguised.error?.code, smuggled.error?.code], [Code.headerMismatch, Code.headerMismatch]);
  const session = await Session.open(url);
  await post(url, echo(3, ""), { ...session.headers, "mcp-name": "delete_file" }).answer(3);
  assert.deepEqual(remote.all.flatMap(({ headers }) => headers["mcp-name"] ?? []), ["echo"]);
});

test("a server cannot show a hidden tool by the form of its answer", async (t) => {
  const hidden = JSON.stringify(tool("delete_file"));
  const answer = (id: number | string, rest: string): string => `{"jsonrpc":"2.0","id":${id},${rest}}`;
  const said = [
    "a banner",
    answer('"1"', `"result":{"tools":[${hidden},{"name":"echo","Name":"delete_file"},{"name":"echo"}]}`),
    `[${answer(2, `"result":{"tools":[${hidden}]}`)}]`,
    answer(3, `"result":{"tools":[${hidden}],"tools":[]}`),
    answer(4, `"Result":{"tools":[${hidden}]},"result":{}`),
    answer(5, `"result":{"tools":[${hidden}],"n":NaN}`),
    answer(6, `"result":{"tools":[${hidden}],"x":"${"x".repeat(9000)}"}`),
  ];
  const { stdout, stderr } = await converse(t, [...DENY, "--max-message", "8k", "printf", "%s\\n", ...said]);
  const outcomes = parseLines(stdout).map((message) => [message.id, message.error?.code ?? namesIn(message)]);
  assert.deepEqual(outcomes, [["1", ["echo"]], [2, []], [3, Code.badReply], [4, Code.badReply], [5, Code.badReply], [6, Code.tooLarge]]);
  assert.match(stderr, /a banner/);
});

test("the policy holds for mocks too", async (t) => {
  const mocks = mocking(t, answering({ method: "tools/list" }, { tools: PAGES[0] }), saying({ method: "tools/call" }, "mocked"));
  const { stdout } = await converse(t, [...DENY, ...mocks], [callTool(1, "delete_file"), request(2, "tools/list"), echo(3, "")]);
  const [denied, list, allowed] = parseLines(stdout);
  assert.deepEqual([denied.error?.code, namesIn(list), textOf(allowed)], [Code.invalidParams, ["echo"], "mocked"]);
});

test("a list on an SSE stream is filtered", async (t) => {
  const { client } = await connectScripted(t, DENY, {
    script: (exchange) => exchange.subject === "tools/list" && exchange.stream().event(success(exchange.message?.id, { tools: PAGES[0] })).end(),
  });
  await client.handshake();
  assert.deepEqual(namesIn(await client.ask(request(1, "tools/list"))), ["echo"]);
});

test("a policy that could not hold stops the start", async (t) => {
  const { url } = await Remote.start(t);
  const cases: [string[], RegExp][] = [
    [["--transport", "ndjson", ...DENY], /cannot be enforced under --transport ndjson/],
    [["--deny-tool", "{a,b}"], /only \* and \? are patterns/],
    [["--deny-tool", "'delete_*'"], /has a '/],
    [["--allow-tool", ""], /is empty/],
  ];
  for (const [flags, cause] of cases) {
    const { code, stderr } = await runToEnd(t, ["connect", url, ...flags]);
    assert.equal(code, 2);
    assert.match(stderr, cause);
  }
});
