// Tests wait on conditions. The guard only turns a hang into a failure that says what was awaited.
import { setTimeout as sleep } from "node:timers/promises";

const HANG_GUARD_MS = 1000 * Number(process.env.HANG_GUARD_SECONDS ?? 30);
const POLL_MS = 10;

type Falsy = false | 0 | "" | null | undefined;

/** Polls `probe` until it gives a truthy value, and returns that value. `expectedMs` is added to the guard. */
export async function until<T>(
  probe: () => T | Falsy | Promise<T | Falsy>,
  awaited: string | (() => string),
  expectedMs: number = 0,
): Promise<T> {
  const deadline = Date.now() + expectedMs + HANG_GUARD_MS;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${typeof awaited === "string" ? awaited : awaited()}`);
    await sleep(POLL_MS);
  }
}
