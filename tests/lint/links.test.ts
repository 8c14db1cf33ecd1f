import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { folderWith } from "../support/intercepted.ts";

const SCRIPT = join(import.meta.dirname, "links.ts");
const GUIDE = [
  "## The `--max-depth` flag, and [why](../README.md)",
  "## Limits",
  "## Limits",
  "```sh\n# A comment\n```",
  '<a id="kept"></a>',
].join("\n");

function check(t, ...lines) {
  const readme = ["# Top", ...lines].join("\n");
  const cwd = folderWith(t, { "README.md": readme, "docs/guide.md": GUIDE, "docs/a b.png": "" });
  return spawnSync(process.execPath, [SCRIPT, "README.md", "docs/guide.md"], { cwd, encoding: "utf8" });
}

test("links to files, folders and headings pass, and code and other sites are left alone", (t) => {
  const { status, stdout } = check(
    t,
    '[a](docs/guide.md "title") [b](docs) [c](#top) ![d](docs/a%20b.png) [e](<docs/a b.png>) [f](/docs/guide.md#kept)',
    "[g](docs/guide.md#the---max-depth-flag-and-why) [h](docs/guide.md#limits-1)",
    "[i](https://example.com/gone) `[j](gone)` <!-- [k](gone) -->",
    "```",
    "[l](gone)",
    "```",
  );
  assert.deepEqual([status, stdout], [0, "Broken links in 2 pages: 0\n"]);
});

test("each broken link is printed with its line", (t) => {
  const { status, stdout } = check(
    t,
    "```\ncode\n```",
    "[`a`](docs/gone.md) and [a text on",
    "two lines](#gone)",
    "[c](docs/guide.md#limits-2) [d](docs/guide.md#a-comment)",
    '<img src="gone.png">',
    "",
    "[e]: guide.md",
  );
  assert.equal(status, 1);
  assert.deepEqual(stdout.split("\n"), [
    "README.md:5: docs/gone.md: there is no docs/gone.md",
    "README.md:6: #gone: README.md has no such heading",
    "README.md:7: docs/guide.md#limits-2: docs/guide.md has no such heading",
    "README.md:7: docs/guide.md#a-comment: docs/guide.md has no such heading",
    "README.md:8: gone.png: there is no gone.png",
    "README.md:10: guide.md: there is no guide.md",
    "Broken links in 2 pages: 6",
    "",
  ]);
});
