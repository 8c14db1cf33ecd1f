import { readdirSync, readFileSync } from "node:fs";

/** How many worker threads a bridge has started, from /proc. */
export function countWorkers(pid: number): number {
  return readdirSync(`/proc/${pid}/task`).filter((id) => threadName(pid, id) === "worker").length;
}

function threadName(pid: number, id: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/task/${id}/comm`, "utf8").trim();
  } catch {
    return undefined; // It has just ended.
  }
}
