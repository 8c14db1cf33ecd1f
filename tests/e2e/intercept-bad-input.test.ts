import assert from "node:assert/strict";
import { test } from "node:test";
import { converse, folderWith } from "../support/intercepted.ts";

const mock = (fields) => `{ "mocks": [\n{\n${fields}\n}\n] }`;
const plugin = (name, section) => `plugins:\n  - name: ${name}\n    configSection: mine\nmine:\n  ${section}\n`;
const HEADER = '{"format":"mcp-bridge-recording","version":1}\n';
const ALIAS_BOMB = `a0: &a0 [x]\n${Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}]\n`).join("")}`;

const BAD_FILES = {
  "--stdio-mocks-file": [
    ["a missing comma", "f.json", mock('"request": {}\n"response": {}'), /line [34]: invalid JSON: .*comma/],
    ["an empty file", "f.json", "// nothing\n", /line 1: the file is empty/],
    ["no list", "f.json", '{ "mock": [] }', /line 1: .*no list of `mocks`/],
    ["a value of the wrong type", "f.json", mock('"request": "ping"'), /line 3: `request` must be an object, not "ping"/],
    ["an nth of zero", "f.json", mock('"request": { "nth": 0 }'), /line 3: `nth` must be a whole number, 1 or more/],
    ["a key given twice", "f.json", mock('"request": {},\n"Request": {}'), /line 4: `request` is on line 3 already/],
    ["a bad regex", "f.json", mock('"request": { "bodyRegex": "(a" }'), /line 3: `bodyRegex` is not a valid regex/],
    ["look-around", "f.json", mock('"request": { "bodyRegex": "a(?=b)" }'), /line 3: .*look-around.*linear time/],
    ["a back-reference", "f.yaml", "mocks:\n  - request:\n      bodyRegex: (a)\\1", /line 3: .*backreferences.*linear time/],
    ["a placeholder in a file's name", "f.json", mock('"response": { "stdout": "@answers/@stdin.body.method" }'), /line 3: .*placeholder/],
    ["text that is not UTF-8", "f.json", Buffer.from(mock('"response": { "stdout": "é" }'), "latin1"), /line 3: .*UTF-8/],
    ["bad indentation", "f.yml", "mocks:\n  - request: {}\n   response: {}\n", /line 3: invalid YAML/],
    ["a second document", "f.yml", "mocks: []\n---\nmocks: []\n", /line 3: .*second document/],
    ["aliases that multiply", "f.yml", ALIAS_BOMB, /line \d+: the aliases expand/],
    ["deep JSON", "f.json", "[".repeat(100_000), /line 1: .*depth/],
    ["deep YAML", "f.yml", "- ".repeat(100_000), /line 1: .*deep/],
  ],
  "--config-file": [
    ["a plugin with no name", "f.yml", "plugins:\n  - enabled: true\n", /line 2: .*no `name`/],
    ["a flag that is neither true nor false", "f.yml", "plugins:\n  - enabled: maybe\n", /line 2: `enabled` must be true or false/],
    ["a negative latency", "f.yml", plugin("LatencyPlugin", "minMs: -1"), /line 5: `minMs` must be a whole number/],
    ["a latency upside down", "f.yml", plugin("LatencyPlugin", "minMs: 6000"), /line 4: `minMs`, 6000, is more than `maxMs`, 5000/],
    ["an unknown browser", "f.yml", plugin("DevToolsPlugin", "preferredBrowser: Lynx"), /line 5: .*one of Edge, Chrome/],
  ],
  "--replay": [
    ["no header", "f.jsonl", '{"direction":"stderr","text":""}\n', /line 1: this is not the header/],
    ["a later version", "f.jsonl", HEADER.replace("1", "2"), /line 1: .*version 2/],
    ["a broken line before the last", "f.jsonl", `${HEADER}\n{"direction":\n`, /line 3: EOF/],
    ["an unknown direction", "f.jsonl", `${HEADER}{"direction":"up","text":""}\n`, /line 2: `direction` must be/],
    ["an entry with no content", "f.jsonl", `${HEADER}{"direction":"stderr"}`, /line 2: .*exactly one of/],
  ],
};

for (const [flag, rows] of Object.entries(BAD_FILES)) {
  for (const [name, file, content, cause] of rows) {
    test(`${flag} with ${name} names the file, the line and the cause`, async (t) => {
      const { code, stdout, stderr } = await converse(t, [flag, file, "echo", "started"], [], { cwd: folderWith(t, { [file]: content }) });
      assert.deepEqual([code, stdout], [2, ""], stderr);
      assert.ok(stderr.includes(`${file}, line `), stderr);
      assert.match(stderr, cause);
    });
  }
}

for (const [args, cause] of [
  [[], /no command/],
  [["--stdio-mocks-file", "m.json", "--no-stdio-mocks"], /no command/],
  [["--stdio-mocks-file", "absent.json"], /cannot read absent\.json/],
  [["-c", "absent.json", "cat"], /cannot read absent\.json/],
  [["-c", "misspelt.yml"], /no command.*line 1: the plugin MockPlugin is unknown/],
  [["--block-unmocked", "cat"], /--block-unmocked needs mocks/],
  [["--latency", "100..500ms", "cat"], /100ms\.\.500ms/],
  [["--error-rate", "10", "cat"], /--error-rate/],
  [["--error-rate", "60%", "--drop-rate", "0.5", "cat"], /over 100%/],
  [["--replay", "r.jsonl", "--record", "./r.jsonl"], /would overwrite/],
]) {
  test(`stdio ${args.join(" ")} is a usage error`, async (t) => {
    const cwd = folderWith(t, { "m.json": { mocks: [] }, "r.jsonl": HEADER, "misspelt.yml": "plugins: [name: MockPlugin]" });
    const { code, stderr } = await converse(t, args, [], { cwd });
    assert.equal(code, 2);
    assert.match(stderr, cause);
  });
}

test("a misspelt key in a mock is warned of", async (t) => {
  const cwd = folderWith(t, { "f.json": mock('"request": { "bodyFragmnet": "x" }') });
  const { code, stderr } = await converse(t, ["--stdio-mocks-file", "f.json"], [], { cwd });
  assert.equal(code, 0);
  assert.match(stderr, /warning: f\.json, line 3: `bodyFragmnet` is unknown/);
});
