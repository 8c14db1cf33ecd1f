// A stdio server for load: `echo` answers at once, `large` with so many bytes, `notify` after so many lines, `never` not at all.
// A call that `waits` is answered at `notifications/release`, and one with `tools` sets the list.
import { readLines } from "../support/inbox.ts";
import { encodeLine, failure, success, textResult, type Message } from "../support/messages.ts";
import { stockAnswer } from "../support/stock-answers.ts";

function send(message: Message | undefined): void {
  if (message) process.stdout.write(encodeLine(message));
}

let tools: unknown = [];

function answer(call: Message): void {
  const { bytes = 0, line = "", times = 0 } = call.params?.arguments as { bytes?: number; line?: string; times?: number };
  tools = (call.params?.arguments as { tools?: unknown }).tools ?? tools;
  process.stdout.write(line.repeat(times));
  send(textResult(call, "x".repeat(bytes)));
}

const waiting: Message[] = [];

readLines(process.stdin, (line) => {
  const message = JSON.parse(line) as Message;
  if (message.method === "notifications/unknown") send(failure(null, -32601, "Method not found"));
  else if (message.method === "tools/list") send(success(message.id, { tools }));
  else if (message.method === "notifications/release") waiting.splice(0).forEach(answer);
  else if (message.params?.name !== "large" && message.params?.name !== "notify") send(stockAnswer(message, "legacy"));
  else if ((message.params.arguments as { waits?: boolean }).waits) waiting.push(message);
  else answer(message);
});
