import { existsSync, readFileSync } from "node:fs";
import type { Fields } from "./messages.ts";
import { until } from "./wait.ts";

export function auditLines(file: string): Fields[] {
  return (existsSync(file) ? readFileSync(file, "utf8") : "").split("\n").slice(0, -1).map((line) => JSON.parse(line) as Fields);
}

/** Waits for the first line that has all these fields. */
export function audited(file: string, fields: Fields): Promise<Fields> {
  const find = (): Fields | undefined => auditLines(file).find((line) => Object.entries(fields).every(([name, value]) => line[name] === value));
  return until(find, () => `${JSON.stringify(fields)} in:\n${auditLines(file).slice(-12).map((line) => JSON.stringify(line)).join("\n")}`);
}
