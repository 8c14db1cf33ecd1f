import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Whatever runs clean-ups: a test's context, or `{ after }` from node:test for a whole file. */
export interface Owner {
  after(cleanUp: () => unknown): void;
}

/** An empty folder that lasts as long as its owner. */
export function scratchDir(owner: Owner): string {
  const dir = mkdtempSync(join(tmpdir(), "mcp-bridge-"));
  const remove = (): void => rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  owner.after(() => {
    // A process may still be writing there, and an error would skip the later clean-up that ends it.
    try {
      remove();
    } catch {
      process.once("exit", remove);
    }
  });
  return dir;
}

/** The path of a file that holds `content` and lasts as long as its owner. */
export function scratchFile(owner: Owner, content: string | Uint8Array): string {
  const path = join(scratchDir(owner), "file");
  writeFileSync(path, content);
  return path;
}
