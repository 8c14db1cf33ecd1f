// A reporter for `node --test` that writes an Outcome as JSON.
import { basename } from "node:path";
import type { TestEvent } from "node:test/reporters";
import { emptyOutcome } from "./outcome.ts";

const LONGEST_CAUSE = 400;

/** Some CI systems keep only the end of a log, so the summary has to say what went wrong, and where. */
function inBrief(error: Error): string {
  const { message, stack } = error.cause instanceof Error ? error.cause : error;
  const place = /[\w-]+\.test\.\w+:\d+/.exec(stack ?? "")?.[0];
  const text = message.replaceAll(/\s+/g, " ").trim().slice(0, LONGEST_CAUSE);
  return place ? `${place}: ${text}` : text;
}

export default async function* report(events: AsyncIterable<TestEvent>): AsyncGenerator<string> {
  const outcome = emptyOutcome();
  for await (const { type, data } of events) {
    if ((type !== "test:pass" && type !== "test:fail") || (type === "test:pass" && data.details.type === "suite" && !data.skip)) continue;
    const excuse = data.skip || data.todo;
    if (excuse) outcome.skipped.push(typeof excuse === "string" ? excuse : `${data.name} gives no reason`);
    else if (type === "test:pass") outcome.passed++;
    else outcome.failed.push(`${basename(data.file ?? "")}: ${data.name}\n    ${inBrief(data.details.error)}`);
  }
  yield JSON.stringify(outcome);
}
