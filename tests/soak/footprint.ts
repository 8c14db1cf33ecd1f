// What some processes hold, from /proc.
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { countWorkers } from "../support/threads.ts";

/** Of the workers' runtime, however many threads it has. It starts in whichever lap first keeps the bridge busy. */
const WORKER_DESCRIPTORS = 4;

export interface Footprint {
  /** Resident, in the processes themselves. */
  kilobytes: number;
  /** Without those of the workers' runtime. */
  descriptors: number;
  descendants: number;
}

export function footprint(pids: number[]): Footprint {
  const sum = (count: (pid: number) => number): number => pids.reduce((total, pid) => total + count(pid), 0);
  return {
    kilobytes: sum((pid) => Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1])),
    descriptors: sum((pid) => readdirSync(`/proc/${pid}/fd`).length - (countWorkers(pid) ? WORKER_DESCRIPTORS : 0)),
    descendants: sum((pid) => descendants(pid).length),
  };
}

/** For a failure's message: a line for each process, with what it has open. */
export function openFiles(pids: number[]): string {
  const files = (pid: number): string[] => readdirSync(`/proc/${pid}/fd`).map((number) => readlinkSync(`/proc/${pid}/fd/${number}`).replace(/:\[\d+\]/, ""));
  return pids.map((pid) => Object.entries(Object.groupBy(files(pid), String)).map(([name, all]) => `${all?.length} ${name}`).sort().join(", ")).join("\n");
}

export function descendants(root: number): number[] {
  const processes = readdirSync("/proc").map(Number).filter(Boolean).map((pid) => ({ pid, parent: parentOf(pid) }));
  const below = (pid: number): number[] => processes.filter(({ parent }) => parent === pid).flatMap((child) => [child.pid, ...below(child.pid)]);
  return below(root);
}

function parentOf(pid: number): number | undefined {
  try {
    return Number(/PPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  } catch {
    return undefined; // It has just ended.
  }
}
