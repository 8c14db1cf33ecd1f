// Finds the commands on a page of the manual, and the output that the page shows for them.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");
export const PAGES = ["README.md", ...readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md")).map((name) => `docs/${name}`)];

export interface Command {
  text: string;
  /** Lines that it must print. `…` stands for any text. */
  shown: string[];
}

export interface Block {
  line: number;
  commands: Command[];
}

interface Fence {
  line: number;
  language: string;
  body: string;
  /** A block that follows with no prose in between. */
  next?: Fence;
}

const FENCE = /^( *)```(\w*)\n([^]*?)\n *```$/gm;
/** In JSON or TOML. */
const EDITOR_ENTRY = /\bcommand"? ?[:=] "(?:[^"]*\/)?mcp-bridge-host"(?:,?\s*"?args"? ?[:=] (\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\]))?/g;
const SHELLS = ["sh", "bash", "zsh", "shell"];
/** Any other language fails, since it might hold commands that nobody runs. */
const DATA = ["text", "json", "jsonc", "yaml", "toml", "ini", "js", "python", "rust"];

export const read = (page: string): string => readFileSync(join(ROOT, page), "utf8");

/** The example file on `page` that holds `text`. */
export function example(page: string, text: string): string {
  const fence = fences(read(page)).find(({ language, body }) => DATA.includes(language) && body.includes(text));
  if (!fence) throw new Error(`no example on ${page} holds ${text}`);
  return fence.body;
}

export function blocks(markdown: string): Block[] {
  return fences(markdown).map((fence) => ({ line: fence.line, commands: commandsIn(fence) })).filter(({ commands }) => commands.length);
}

function fences(markdown: string): Fence[] {
  const found: Fence[] = [];
  let end = 0;
  for (const { 0: whole, 1: indent, 2: language, 3: body, index } of markdown.matchAll(FENCE)) {
    const fence = { line: markdown.slice(0, index).split("\n").length, language, body: body.replace(new RegExp(`^${indent}`, "gm"), "") };
    if (found.length && !markdown.slice(end, index).trim()) found[found.length - 1].next = fence;
    found.push(fence);
    end = index + whole.length;
  }
  return found;
}

function commandsIn({ line, language, body, next }: Fence): Command[] {
  if (language === "console") return split(body, "$ ");
  if (language === "diff") return commandsIn({ line, language: "text", body: body.replace(/^-.*\n/gm, "").replace(/^[+ ]/gm, "") });
  if (SHELLS.includes(language)) {
    const commands = split(body, "");
    if (next && DATA.includes(next.language)) commands.at(-1)?.shown.push(...next.body.split("\n"));
    return commands;
  }
  if (!DATA.includes(language)) throw new Error(`line ${line}: a block in the unknown language "${language}"`);
  const entries = [...body.matchAll(EDITOR_ENTRY)].map(([, args]) => {
    if (!args) throw new Error(`line ${line}: an entry's args must follow its command`);
    return ["mcp-bridge-host", ...(JSON.parse(args) as string[]).map(quoted)].join(" ");
  });
  // Such as the examples in a verb's help.
  const examples = body.match(/(?<=^ *)mcp-bridge-host [a-z].*/gm) ?? [];
  return [...entries, ...examples].map((text) => ({ text, shown: [] }));
}

const quoted = (word: string): string => (/^[\w@:/.=-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`);

function split(body: string, prompt: string): Command[] {
  const commands: Command[] = [];
  const lines = body.split("\n");
  for (let line; (line = lines.shift()) !== undefined; ) {
    if (!line.startsWith(prompt)) commands.at(-1)?.shown.push(line);
    else if (!/^\s*(#|$)/.test(line)) {
      let text = line.slice(prompt.length);
      while (!isComplete(text)) {
        if (!lines.length) throw new Error(`the shell cannot parse: ${text}`);
        text += `\n${lines.shift()}`;
      }
      commands.push({ text, shown: [] });
    }
  }
  return commands;
}

/** The shell knows best where a quote, a pipe or a here-document ends. */
const isComplete = (text: string): boolean => !text.endsWith("\\") && !spawnSync("bash", ["--norc", "-nc", text], { encoding: "utf8" }).stderr;
