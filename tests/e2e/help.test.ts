import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { runToEnd } from "../support/bridge.ts";

for (const verb of [[], ["connect"], ["serve"], ["stdio"], ["edge"], ["doctor"], ["login"], ["logout"], ["pins"], ["install"]]) {
  test(`${verb} --help fits a screen, and has examples`, async (t) => {
    const { code, stdout } = await runToEnd(t, [...verb, "--help"]);
    const lines = stdout.trimEnd().split("\n");
    assert.ok(code === 0 && lines.length <= 50 && lines.every((line) => line.length <= 120), stdout);
    assert.match(stdout, /^Examples:\n {2}mcp-bridge-host /m);
  });
}

test("--help-all has the rest, but for the spellings of other bridges", async (t) => {
  const [short, all] = await Promise.all(["--help", "--help-all"].map(async (flag) => (await runToEnd(t, ["serve", flag])).stdout));
  assert.deepEqual([short, all].map((text) => text.includes("--max-message")), [false, true]);
  assert.doesNotMatch(all, /--outputTransport|--apiKey/);
});

test("bash completes a verb and a flag, and the other shells get a script", async (t) => {
  const { stdout: script } = await runToEnd(t, ["completions", "bash"]);
  const complete = (...words) => {
    const call = `COMP_WORDS=(${words.join(" ")}); COMP_CWORD=${words.length - 1}; $(complete -p mcp-bridge-host | grep -o '_mcp[^ ]*') ${words[0]} ${words.at(-1)} ${words.at(-2)}`;
    return execFileSync("bash", { input: `${script}\n${call}\necho "\${COMPREPLY[@]}"`, encoding: "utf8" }).trim();
  };
  assert.deepEqual([complete("mcp-bridge-host", "doc"), complete("mcp-bridge-host", "serve", "--sandb")], ["doctor", "--sandbox"]);
  for (const shell of ["zsh", "fish", "powershell", "elvish"]) assert.match((await runToEnd(t, ["completions", shell])).stdout, /pin-tools/);
});
