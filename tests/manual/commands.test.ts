// Every command in the README and the manual runs, or pages.ts says why it cannot.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { promisify } from "node:util";
import { makeCertificates } from "../support/certificates.ts";
import { python, withNames } from "../support/confined.ts";
import { scratchDir } from "../support/scratch.ts";
import { blocks, PAGES, read } from "./markdown.ts";
import { SETUPS } from "./pages.ts";
import type { Verdict } from "./reader.ts";

/** Names that are reserved for examples. No other name resolves. */
const NAMES = [...new Set(["example.com", ...(PAGES.map(read).join().match(/(?<=https:\/\/)([\w.-]*example\.(com|org|net)|[\w.-]+\.test)\b/g) ?? [])])];
const { caFile } = makeCertificates({ after }, NAMES.map((name) => `DNS:${name}`).join());

/** `ip link set lo up`, without needing iproute2. */
const LOOPBACK_UP = `import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
os.execv(sys.argv[1], sys.argv[1:])`;

/** A network with only loopback: any port is free, and no outside host can be reached. Its processes end with the reader. */
const ISOLATED = [...withNames({ after }, ...NAMES), "unshare", "--net", "--pid", "--kill-child", "--mount-proc", python(), "-Ic", LOOPBACK_UP];

/** So that only the first readers have to compile the TypeScript. */
const NODE_COMPILE_CACHE = scratchDir({ after });

const commandsOn = (page) => blocks(read(page)).flatMap(({ commands }) => commands.map(({ text }) => text));

describe("the commands on each page", { concurrency: 3 }, () => {
  for (const page of PAGES) test(page, async (t) => {
    const commands = commandsOn(page);
    const { notes = {}, replace = {} } = SETUPS[page] ?? {};
    const stale = Object.keys({ ...notes, ...replace }).filter((part) => !commands.some((text) => text.includes(part)));
    assert.deepEqual(stale, [], `pages.ts has entries that match no command on ${page}`);
    if (!commands.length) return;

    const [program, ...args] = [...ISOLATED, process.execPath, join(import.meta.dirname, "reader.ts"), page];
    const env = { ...process.env, TMPDIR: scratchDir(t), NODE_EXTRA_CA_CERTS: caFile, NODE_COMPILE_CACHE };
    const { stdout } = await promisify(execFile)(program, args, { env });
    for (const { line, commands, skipped, faults } of stdout.trim().split("\n").map((json): Verdict => JSON.parse(json))) {
      await t.test(`${page}:${line}: ${commands - skipped} run, ${skipped} only checked`, () => assert.ok(!faults.length, faults.join("\n")));
    }
  });
});

test("pages.ts names only pages that exist", () => {
  assert.deepEqual(Object.keys(SETUPS).filter((page) => !PAGES.includes(page)), []);
});
