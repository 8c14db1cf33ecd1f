// A real process that a test steers over a socket: `node scripted-process.ts PORT ROLE [ARGS…]`.
// It sends one line about itself, then its stdin, then a NUL line; and obeys the orders that come back.
// It lives no longer than the socket, and the socket no longer than it.
import { spawn } from "node:child_process";
import { connect } from "node:net";
import { createInterface } from "node:readline";

export interface Identity {
  role: string;
  pid: number;
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
}

export type Order =
  | { kind: "write"; to: "stdout" | "stderr"; base64: string }
  | { kind: "exit"; code: number }
  | { kind: "ignore-signals" }
  | { kind: "spawn"; detached: boolean };

const [port, role, ...args] = process.argv.slice(2);
const socket = connect({ port: Number(port), host: "127.0.0.1", noDelay: true });
const identity: Identity = { role, pid: process.pid, args, cwd: process.cwd(), env: process.env };
socket.write(`${JSON.stringify(identity)}\n`);
if (role === "server") process.stdin.on("end", () => socket.write("\0\n")).pipe(socket, { end: false });
socket.on("close", () => process.exit(1));
// Dying of a broken pipe would pass for having been ended by the bridge.
for (const output of [process.stdout, process.stderr]) output.on("error", () => {});

for await (const line of createInterface({ input: socket })) await obey(JSON.parse(line) as Order);

async function obey(order: Order): Promise<void> {
  switch (order.kind) {
    case "write":
      return new Promise((written) => process[order.to].write(Buffer.from(order.base64, "base64"), () => written()));
    case "exit":
      return process.exit(order.code);
    case "ignore-signals":
      for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
      return;
    case "spawn":
      spawn(process.execPath, [...process.execArgv, import.meta.filename, port, "descendant"], { detached: order.detached, stdio: "inherit" });
  }
}
