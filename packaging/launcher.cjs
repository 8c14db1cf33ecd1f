#!/usr/bin/env node
// The npm package's command. npm installs only the optional dependency that fits this machine, and this runs its binary.
"use strict";

/* eslint-disable @typescript-eslint/no-require-imports -- CommonJS starts sooner, and on any Node */
const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { isatty } = require("node:tty");

const NAME = "mcp-bridge-host";
const isWindows = process.platform === "win32";

/** @returns {string} */
function findBinary() {
  const wanted = `${NAME}-${isWindows ? "windows" : process.platform}-${process.arch}`;
  try {
    return require.resolve(`${wanted}/${NAME}${isWindows ? ".exe" : ""}`);
  } catch {
    console.error(
      `mcp-bridge: error: the package ${wanted} is not installed. Either optional dependencies were left out ` +
        "(--omit=optional), or there is no binary for this system; on Linux it needs glibc.",
    );
    return process.exit(1);
  }
}

/**
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  const child = spawn(binary, args, { stdio: "inherit" });
  // A terminal sends Ctrl-C to both, and the bridge takes a second one as an order to stop at once.
  const hasTerminal = isWindows || isatty(0) || isatty(2);
  process.on("SIGINT", () => hasTerminal || child.kill("SIGINT"));
  process.on("SIGTERM", () => child.kill("SIGTERM"));
  process.on("SIGHUP", () => isWindows || child.kill("SIGHUP"));
  child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
}

const [binary, args] = [findBinary(), process.argv.slice(2)];
// From Node 22.15 on, the binary takes Node's place, and nothing stands between a client and it.
if (process.execve && !isWindows) process.execve(binary, [binary, ...args], process.env);
else runAsChild(binary, args);
