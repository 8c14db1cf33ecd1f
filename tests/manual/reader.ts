// `node reader.ts PAGE`: goes through one page from the top, and prints a JSON line for each block.
// It takes fixed ports, so commands.test.ts starts it in a network of its own.
import { dirname } from "node:path";
import { scratchFile } from "../support/scratch.ts";
import { makeFolder } from "./folder.ts";
import { startHosts } from "./hosts.ts";
import { blocks, read, type Command } from "./markdown.ts";
import { noteOn, SETUPS } from "./pages.ts";
import { checkSkipped } from "./skipped.ts";
import { Terminal } from "./terminal.ts";

export interface Verdict {
  line: number;
  commands: number;
  skipped: number;
  faults: string[];
}

const page = process.argv[2];
const { files = {}, variables = {}, replace = {}, hosts } = SETUPS[page] ?? {};
// The folders go with the caller's TMPDIR, and the processes with the namespace.
const owner = { after() {} };

await startHosts(owner, dirname(process.env.NODE_EXTRA_CA_CERTS ?? ""), hosts);
const { home, env } = makeFolder(owner);
const terminal = new Terminal(scratchFile(owner, ""));
home.write(files);

const replaced = (text: string): string => Object.entries(replace).reduce((result, [from, to]) => result.replaceAll(from, () => to.replace("$HOME", home.root)), text);

async function follow({ text, shown }: Command): Promise<void> {
  const note = noteOn(page, text);
  if (note.skip) return checkSkipped(text, terminal);
  home.write(note.files ?? {});
  for (const command of note.before?.split("\n") ?? []) await terminal.run(command);
  await terminal.run(replaced(text), { exit: note.exit, shown: note.printsOtherwise ? [] : shown.map(replaced) });
}

for (const { line, commands } of blocks(read(page))) {
  // Each block gets a new shell. Files and running servers stay.
  terminal.env = { ...env };
  for (const [name, value] of Object.entries(variables)) terminal.env[name] = typeof value === "string" ? value : value.exec(terminal.transcript)?.[1];
  const verdict: Verdict = { line, commands: commands.length, skipped: commands.filter(({ text }) => noteOn(page, text).skip).length, faults: [] };
  for (const command of commands) await follow(command).catch(({ message }: Error) => verdict.faults.push(`$ ${command.text}\n${message}`));
  console.log(JSON.stringify(verdict));
}
process.stdout.write("", () => process.exit());
