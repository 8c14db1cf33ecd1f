// A stdio server that writes the tag of each call to a file named after its pid, before it answers with the tag.
import { openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { readLines } from "../support/inbox.ts";
import { encodeLine, textResult, type Message } from "../support/messages.ts";
import { stockAnswer, type Era } from "../support/stock-answers.ts";

const [folder, era] = process.argv.slice(2) as [string, Era];
const ledger = openSync(join(folder, String(process.pid)), "a");

function send(message: Message | undefined): void {
  if (message) process.stdout.write(encodeLine(message));
}

readLines(process.stdin, (line) => {
  const message = JSON.parse(line) as Message;
  if (message.method !== "tools/call") return send(stockAnswer(message, era));
  const { tag, delay, padding, isFatal } = message.params?.arguments as { tag: number; delay: number; padding: number; isFatal: boolean };
  writeSync(ledger, `${tag}\n`);
  if (isFatal) process.kill(process.pid, "SIGKILL");
  const answer = (): void => send(textResult(message, `${tag}${" ".repeat(padding)}`));
  if (delay) setTimeout(answer, delay);
  else answer();
});
