// `main.ts RECIPE [SUITES]`: builds the binary with that recipe, runs each suite whatever became of the last, and sums them up.
// The suites are `rust`, and each script of package.json that runs `node --test`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { summary, type Finished } from "./outcome.ts";
import { NODE_TEST, runCargoSuite, runNodeSuite, shell, type Place } from "./suites.ts";

const RUST = "rust";
const RELEASE_ONLY = "shipped";
const [recipe, ...named] = process.argv.slice(2);
const place: Place = { cwd: join(import.meta.dirname, ".."), show: (output) => void process.stdout.write(output) };
const { scripts } = JSON.parse(readFileSync(join(place.cwd, "package.json"), "utf8")) as { scripts: Record<string, string> };
const isSuite = (name: string): boolean => scripts[name].startsWith(NODE_TEST) && (name !== RELEASE_ONLY || recipe === "build");
const known = [...Object.keys(scripts).filter(isSuite), RUST];
const chosen = named.length ? named : known;

const unknown = chosen.find((name) => !known.includes(name));
if (unknown) {
  console.error(`there is no suite ${unknown}. The suites are: ${known.join(", ")}`);
  process.exit(2);
}

/** Parts of the binary's build use one processor, and the Node suites mostly wait. Other builds take what they leave. */
const buildOnTheSide = (recipes: string): Promise<boolean> => shell(`CARGO_TERM_QUIET=true nice -n 15 just ${recipes}`, place);

let rustBuild: Promise<unknown> | undefined;
if (chosen.some((name) => name !== RUST)) {
  const wasmBuild = buildOnTheSide("wasm released");
  if (chosen.includes(RUST)) rustBuild = wasmBuild.then(() => buildOnTheSide("rust-tests --no-run"));
  const built = await Promise.all([shell(`just ${recipe}`, place), wasmBuild]);
  if (built.includes(false)) {
    await rustBuild;
    console.error("the build failed, so no test was run");
    process.exit(1);
  }
}

const finished: Finished[] = [];
for (const name of chosen) {
  if (name === RUST) await rustBuild;
  console.log(`\nSuite ${name}`);
  const started = Date.now();
  const outcome = await (name === RUST ? runCargoSuite("just rust-tests", place) : runNodeSuite(scripts[name], place));
  finished.push({ ...outcome, name, seconds: Math.round((Date.now() - started) / 1000) });
}
console.log(`\n${summary(finished)}`);
process.exitCode = finished.some(({ failed }) => failed.length) ? 1 : 0;
