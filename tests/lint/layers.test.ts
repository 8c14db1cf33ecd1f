import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { folderWith } from "../support/intercepted.ts";

const SCRIPT = join(import.meta.dirname, "layers.ts");
const MANIFEST = '[package]\nname = "sample"\nedition = "2024"\n[workspace]\n';

function check(t, files) {
  const cwd = folderWith(t, { "Cargo.toml": MANIFEST, ...files });
  return spawnSync(process.execPath, [SCRIPT, "Cargo.toml"], { cwd, encoding: "utf8" });
}

/** `high` uses `low`, whose source is given. */
const twoLayers = (low, root = "") => ({
  "src/lib.rs": `mod high; mod low; ${root}`,
  "src/high.rs": "use crate::low::Low; pub struct High;",
  "src/low.rs": `pub struct Low; ${low}`,
});

test("a circle is printed with a file and line for each edge", (t) => {
  const { status, stdout } = check(t, {
    "src/lib.rs": "mod outer; mod bystander;",
    "src/bystander.rs": "use crate::outer::a::A;",
    "src/outer/mod.rs": "pub mod a; mod b; mod c;",
    "src/outer/a.rs": "mod inner; pub struct A;",
    "src/outer/a/inner.rs": "\nuse crate::outer::b::B;",
    "src/outer/b/mod.rs": "pub struct B(super::c::C);",
    "src/outer/c.rs": "use super::{\n  a::A,\n};\npub struct C;",
  });
  assert.equal(status, 1);
  assert.deepEqual(stdout.split("\n"), [
    "outer::a → outer::b → outer::c → outer::a",
    "  a → b: src/outer/a/inner.rs:2 names crate::outer::b::B",
    "  b → c: src/outer/b/mod.rs:1 names super::c::C",
    "  c → a: src/outer/c.rs:2 names super::a::A",
    "Circles of modules in 1 crates: 1",
    "",
  ]);
});

for (const [name, files] of Object.entries({
  "a nested import": twoLayers("use crate::{high::{self as other}};"),
  "a path in an expression": twoLayers("fn f() { let _ = 0..crate::high::High::LEN; }"),
  "a macro": twoLayers("macro_rules! m { () => { $crate::high::High } }"),
  "an inline module": twoLayers("mod inner { use super::super::high::High; }"),
  "the parent's re-export": twoLayers("use crate::Renamed;", "pub use high::High as Renamed;"),
  "the parent's re-export of everything": twoLayers("use crate::High;", "pub use high::*;"),
  "an import of everything": twoLayers("use super::*; fn f(_: High) {}", "use high::High;"),
  "a line after odd quotes": twoLayers(`fn f<'a>() { ('"', r#"""#, "\\\\"); } use crate::high::High;`),
  "a line after a test module": twoLayers("#[cfg(test)] mod tests { fn f() {} } mod inner { use crate::high; }"),
  "a file elsewhere": { ...twoLayers('#[path = "../far.rs"] mod far;'), "far.rs": "use crate::high::High;" },
  "another platform's file": {
    ...twoLayers('#[cfg_attr(unix, path = "unix.rs")] #[cfg_attr(windows, path = "windows.rs")] mod os;'),
    "src/unix.rs": "",
    "src/windows.rs": "use crate::high::High;",
  },
  "a test crate": { "src/lib.rs": "", "tests/all.rs": "mod high { use crate::low; } mod low { use crate::high; }" },
})) {
  test(`a circle through ${name} fails the check`, (t) => {
    const { status, stdout } = check(t, files);
    assert.equal(status, 1);
    assert.match(stdout, /^high → low → high$/m);
  });
}

for (const [name, files] of Object.entries({
  "comments and strings": twoLayers('// crate::high\n/* crate::high */ m!("crate::high", r#"" crate::high"#);'),
  "a unit test": twoLayers("#[cfg(test)] mod tests { use crate::high::High; }"),
  "what the parent defines": twoLayers("use crate::Shared;", "use high::High; trait Shared {}"),
  "a variable with a module's name": twoLayers("use super::*; fn f(high: u8) {}"),
  "another crate's module": twoLayers("use std::high::High;"),
})) {
  test(`there is no circle through ${name}`, (t) => {
    const { status, stdout } = check(t, files);
    assert.deepEqual([status, stdout], [0, "Circles of modules in 1 crates: 0\n"]);
  });
}

test("a module that cannot be found fails the check", (t) => {
  const { status, stderr } = check(t, { "src/lib.rs": "mod lost;" });
  assert.equal(status, 1);
  assert.match(stderr, /src\/lib.rs declares the module lost, which has no file/);
});
