// A reporter for `node --test` that writes an Outcome as JSON.
import { basename } from "node:path";
import type { TestEvent } from "node:test/reporters";
import { emptyOutcome } from "./outcome.ts";

export default async function* report(events: AsyncIterable<TestEvent>): AsyncGenerator<string> {
  const outcome = emptyOutcome();
  for await (const { type, data } of events) {
    if ((type !== "test:pass" && type !== "test:fail") || (type === "test:pass" && data.details.type === "suite" && !data.skip)) continue;
    const excuse = data.skip || data.todo;
    if (excuse) outcome.skipped.push(typeof excuse === "string" ? excuse : `${data.name} gives no reason`);
    else if (type === "test:pass") outcome.passed++;
    else outcome.failed.push(`${basename(data.file ?? "")}: ${data.name}`);
  }
  yield JSON.stringify(outcome);
}
