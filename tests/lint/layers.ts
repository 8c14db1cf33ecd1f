// `node layers.ts MANIFEST…`: fails if sibling modules of any crate depend on each other in a circle.
//
// A module depends on a sibling if it, or a module inside it, names something that lies inside the sibling.
// A re-export counts as the thing that it stands for. What a parent defines itself, all its children may use.
import { execFileSync } from "node:child_process";
import { relative } from "node:path";
import { readCrate, type Mention, type Module } from "./rust-modules.ts";

/** For each module, the siblings that it depends on, each with the first mention that shows it. */
type Graph = Map<Module, Map<Module, Mention>>;

/** Where a name leads: to a module itself, or to an item that the module defines. */
interface Target {
  module: Module;
  isItem: boolean;
}

/** Nothing, if the path leads out of the crate. `trail` holds the look-ups under way, since imports may loop. */
function resolve(from: Module, path: string[], trail: Set<string> = new Set()): Target | undefined {
  let target: Target | undefined = { module: from, isItem: false };
  for (const [index, name] of path.entries()) {
    const module: Module = target.module;
    target = lookUp(module, name, trail) ?? (index > 0 ? { module, isItem: true } : undefined);
    if (!target || target.isItem) break;
  }
  return target;
}

function lookUp(module: Module, name: string, trail: Set<string>): Target | undefined {
  const keywords = new Map([["crate", module.ancestry[0]], ["super", module.parent], ["self", module]]);
  const named = keywords.get(name) ?? module.children.get(name);
  if (named) return { module: named, isItem: false };
  if (module.items.has(name)) return { module, isItem: true };
  const step = `${pathOf(module)} ${name}`;
  if (trail.has(step)) return undefined;
  const longer = new Set(trail).add(step);
  const imported = module.imports.get(name);
  if (imported) return resolve(module, imported, longer);
  const sources = module.globs.map((glob) => resolve(module, glob, longer));
  return sources.flatMap((source) => (source && !source.isItem && lookUp(source.module, name, longer)) || [])[0];
}

function addDependencies(graph: Graph, module: Module): void {
  for (const mention of module.mentions) {
    const target = resolve(module, mention.path);
    // A lone word that is a module's name is a variable or a field.
    if (!target || (!target.isItem && !mention.isImport && mention.path.length === 1)) continue;
    const [here, there] = [module.ancestry, target.module.ancestry];
    const fork = here.findIndex((ancestor, depth) => ancestor !== there[depth]);
    if (!there[fork]) continue;
    const edges = graph.get(here[fork]) ?? new Map<Module, Mention>();
    graph.set(here[fork], edges.set(there[fork], edges.get(there[fork]) ?? mention));
  }
  for (const child of module.children.values()) addDependencies(graph, child);
}

/** The shortest way from `start` back to it, with `start` at both ends. */
function circleThrough(graph: Graph, start: Module): Module[] | undefined {
  const ways = new Map([[start, [start]]]);
  for (const [module, way] of ways) {
    for (const next of graph.get(module)?.keys() ?? []) {
      if (next === start) return [...way, start];
      if (!ways.has(next)) ways.set(next, [...way, next]);
    }
  }
}

/** One report for each of enough circles to name every module that is in any. */
function circlesOf(rootFile: string): string[] {
  const graph: Graph = new Map();
  addDependencies(graph, readCrate(rootFile));
  const reported = new Set<Module>();
  return [...graph.keys()].flatMap((start) => {
    const circle = reported.has(start) ? undefined : circleThrough(graph, start);
    if (!circle) return [];
    circle.forEach((module) => reported.add(module));
    const edges = circle.slice(1).map((to, index) => {
      const mention = graph.get(circle[index])?.get(to);
      return `  ${circle[index].name} → ${to.name}: ${mention?.place} names ${mention?.path.join("::")}`;
    });
    return [circle.map(pathOf).join(" → "), ...edges].join("\n");
  });
}

function pathOf(module: Module): string {
  return module.ancestry.slice(1).map(({ name }) => name).join("::");
}

/** The root file of each library, binary, test and build script. */
function crateRoots(manifest: string): string[] {
  const args = ["metadata", "--no-deps", "--format-version=1", "--manifest-path", manifest];
  const output = execFileSync("cargo", args, { encoding: "utf8" });
  const { packages } = JSON.parse(output) as { packages: { targets: { src_path: string }[] }[] };
  return packages.flatMap(({ targets }) => targets.map(({ src_path }) => relative(".", src_path)));
}

const roots = new Set(process.argv.slice(2).flatMap(crateRoots));
if (!roots.size) throw new Error("no crate was found: name at least one Cargo.toml");
// Crates that share a file share its circles.
const circles = [...new Set([...roots].flatMap(circlesOf))];
console.log([...circles, `Circles of modules in ${roots.size} crates: ${circles.length}`].join("\n"));
process.exitCode = circles.length ? 1 : 0;
