// Reads a Rust crate's source as far as its modules, and the paths that each of them names.
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** A path as it is written, such as `super::wire::Id`. */
export interface Mention {
  path: string[];
  /** The file and line. */
  place: string;
  isImport: boolean;
}

export class Module {
  readonly name: string;
  readonly parent: Module | undefined;
  readonly children = new Map<string, Module>();
  /** What `use` has brought into scope, by its name here. */
  readonly imports = new Map<string, string[]>();
  readonly globs: string[][] = [];
  /** The names of the items that it defines. */
  readonly items = new Set<string>();
  readonly mentions: Mention[] = [];

  constructor(name: string, parent?: Module) {
    this.name = name;
    this.parent = parent;
  }

  /** From the crate's root down to this module. */
  get ancestry(): Module[] {
    return [...(this.parent?.ancestry ?? []), this];
  }
}

/** Modules under `#[cfg(test)]` are left out, since a unit test may use any layer. */
export function readCrate(rootFile: string): Module {
  const root = new Module("crate");
  new SourceFile(rootFile).readModule(root, dirname(rootFile));
  return root;
}

const COMMENT = /\/\/.*|\/\*[^]*?\*\//;
const LITERAL = /[bc]?r(#*)"[^]*?"\1|"(?:\\[^]|[^"\\])*"|'(?:\\.[^']*|[^'\\])'/;
const TOKEN = new RegExp([COMMENT, LITERAL, /(?:r#)?\w+|::|\.\.|\S/].map(({ source }) => source).join("|"), "gu");
const ITEM_KEYWORDS = new Set(["const", "enum", "fn", "static", "struct", "trait", "type", "union"]);
const isName = (token: string | undefined): token is string => /^(r#)?[a-z_]\w*$/i.test(token ?? "");

class SourceFile {
  readonly #file: string;
  readonly #source: string;
  readonly #tokens: RegExpExecArray[];
  #at = 0;

  constructor(file: string) {
    this.#file = file;
    this.#source = readFileSync(file, "utf8");
    this.#tokens = [...this.#source.matchAll(TOKEN)].filter(([token]) => !/^\/[/*]/.test(token));
  }

  /** Reads up to the module's closing brace or the end of the file. `folder` holds its children's files. */
  readModule(module: Module, folder: string): void {
    let attributes: string[] = [];
    for (let depth = 0; depth >= 0 && this.#at < this.#tokens.length; ) {
      const token = this.#peek();
      if (token === "#" && this.#peek(1) === "[") attributes.push(this.#attribute());
      else if (token === "mod" && isName(this.#peek(1))) this.#child(module, folder, attributes.splice(0));
      else if (this.#peek(1) !== "<" && this.#skip("use")) this.#useTree(module, []);
      else if (isName(token) && this.#peek(-1) !== ".") {
        if (depth === 0 && ITEM_KEYWORDS.has(token)) module.items.add(this.#peek(1) ?? "");
        this.#mention(module, this.#path(), false);
      } else {
        depth += Number(token === "{") - Number(token === "}");
        if (token === ";" || token === "{") attributes = [];
        this.#at++;
      }
    }
  }

  #attribute(): string {
    let text = "";
    this.#at += 2;
    for (let depth = 1; (depth += Number(this.#peek() === "[") - Number(this.#peek() === "]")); ) text += this.#next();
    return text;
  }

  #child(parent: Module, folder: string, attributes: string[]): void {
    const [, name, opener] = [this.#next(), this.#next(), this.#next()];
    // Several declarations of one name, each for its own platform, count as one module.
    const child = parent.children.get(name) ?? new Module(name, parent);
    if (!attributes.some((attribute) => /^cfg\((all\()?test\b/.test(attribute))) parent.children.set(name, child);
    const given = attributes.flatMap((attribute) => /^(?:cfg_attr\(.*,)?path="(.*)"/.exec(attribute)?.[1] ?? []);
    if (opener === "{") return this.readModule(child, join(folder, given[0] ?? name));
    const usual = [join(folder, `${name}.rs`), join(folder, name, "mod.rs")].filter(existsSync);
    const files = given.length ? given.map((path) => join(dirname(this.#file), path)) : usual;
    if (!files.length) throw new Error(`${this.#file} declares the module ${name}, which has no file`);
    for (const file of files) {
      const ownsFolder = given.length > 0 || basename(file) === "mod.rs";
      new SourceFile(file).readModule(child, ownsFolder ? dirname(file) : join(folder, name));
    }
  }

  #useTree(module: Module, prefix: string[]): void {
    const path = [...prefix, ...this.#path()].filter((segment, index) => segment !== "self" || index === 0);
    if (this.#skip("{")) {
      for (; !this.#skip("}"); this.#skip(",")) {
        const start = this.#at;
        this.#useTree(module, path);
        if (this.#at === start) throw new Error(`${this.#file} has a use declaration that cannot be read`);
      }
      return;
    }
    if (this.#skip("*")) module.globs.push(path);
    else module.imports.set(this.#skip("as") ? this.#next() : (path.at(-1) ?? ""), path);
    this.#mention(module, path, true);
  }

  #path(): string[] {
    const path = [];
    while (isName(this.#peek())) {
      path.push(this.#next());
      if (!this.#skip("::")) break;
    }
    return path;
  }

  #mention(module: Module, path: string[], isImport: boolean): void {
    const [file, source, offset] = [this.#file, this.#source, this.#tokens[this.#at - 1].index];
    module.mentions.push({
      path,
      isImport,
      get place() {
        return `${file}:${source.slice(0, offset).split("\n").length}`;
      },
    });
  }

  #peek(ahead = 0): string | undefined {
    return this.#tokens[this.#at + ahead]?.[0];
  }

  #next(): string {
    if (this.#at >= this.#tokens.length) throw new Error(`${this.#file} ends too early`);
    return this.#tokens[this.#at++][0];
  }

  #skip(token: string): boolean {
    const isThere = this.#peek() === token;
    this.#at += Number(isThere);
    return isThere;
  }
}
