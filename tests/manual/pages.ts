// What each page needs besides its own commands, and which of those cannot run. A command with no note must just work.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DEMO, type Files } from "../support/server-lists.ts";
import { built, SHARED_CACHE } from "../support/wasm.ts";
import type { Hosts } from "./hosts.ts";
import { example, read } from "./markdown.ts";

interface Setup {
  /** Besides those of folder.ts. */
  files?: Files;
  /** A pattern takes the value from what the page's commands have printed. */
  variables?: Record<string, string | RegExp>;
  /** What a reader would put in the place of a placeholder. */
  replace?: Record<string, string>;
  hosts?: Hosts;
  /** Each applies to the commands that contain its key. */
  notes?: Record<string, Note>;
}

interface Note {
  /** Why it cannot run. skipped.ts checks it instead. */
  skip?: string;
  exit?: number;
  /** Commands that the prose asks for, or takes for granted; one on each line. */
  before?: string;
  files?: Files;
  /** Why its output is not what the page shows. */
  printsOtherwise?: string;
}

const BUILDS = { skip: "it compiles" };
const TESTS = { skip: "it runs other tests" };
const FETCHES = { skip: "it needs a package registry" };
const PROVIDER = { skip: "it needs an account at a real provider" };
const AS_ROOT = { skip: "it changes the system" };
const STAND_IN = { printsOtherwise: "a wasm file of the tests stands in for the one that the page builds" };
const WITH_DEMO = { before: "mcp-bridge-host serve --demo" };
/** Under --sandbox, the bridge finds a package only for npm's own npx. */
const WITH_NPM = { before: "PATH=~/npm:$PATH" };
const WITH_KEYS = { before: "mcp-bridge-host keys add ada --keys keys.json" };

const OAUTH: Hosts = { "example.com": "MCP server with OAuth" };
const PYTHON_SERVER = read("tests/interop/servers/notes.py");
const WASM_SERVER = readFileSync(built("wasm-server"));
const ACCESS = example("docs/teams.md", "roles:");
const PINS = example("docs/policy.md", "mcp-bridge-tool-pins");
const listOf = (entry: string): string => `{ "mcpServers": {\n${entry}\n} }`;

export const SETUPS: Record<string, Setup> = {
  "README.md": {
    notes: { "./x ": BUILDS, "cargo install": BUILDS, "--sandbox": WITH_NPM },
  },
  "docs/benchmarks.md": {
    notes: { "./x ": BUILDS },
  },
  "docs/config-files.md": {
    files: { "mcp.json": example("docs/config-files.md", '"everything"'), ".vscode/mcp.json": { servers: { git: DEMO } } },
    hosts: OAUTH,
    notes: {
      "secrets.env": {
        files: { "mcp.json": listOf(example("docs/config-files.md", "SEARCH_TOKEN")), "secrets.env": "SEARCH_TOKEN=KEY" },
      },
      "--server notes": { files: { "mcp.json": listOf(example("docs/config-files.md", '"notes"')) } },
    },
  },
  "docs/conformance.md": {
    notes: { "./x ": TESTS, "cd tests": TESTS, "npm ci": FETCHES, "pip install": FETCHES, "npm run": TESTS },
  },
  "docs/connect.md": {
    variables: { MY_TOKEN: "KEY" },
    notes: { "localhost:8000": WITH_DEMO, "corp-root.pem": { before: 'cp "$SSL_CERT_FILE" corp-root.pem; unset SSL_CERT_FILE' } },
  },
  "docs/cores.md": {
    replace: { HASH: "$(sha256sum bridge.wasm | cut -c-64)" },
    notes: { "run bridge.wasm serve": { printsOtherwise: "the tests share a cache, so the core may be compiled already" } },
  },
  "docs/development.md": {
    notes: { "./x ": BUILDS, "cd tests": TESTS, "node --test": TESTS },
  },
  "docs/devtools.md": {
    notes: { "ssh ": { skip: "it needs a second machine" }, "run browser": TESTS },
  },
  "docs/doctor.md": {
    files: { "mcp.json": example("docs/doctor.md", '"everything"') },
    notes: { "localhost:8000": { exit: 1 }, "--servers": { exit: 1 } },
  },
  "docs/edge.md": {
    files: { "team.json": { mcpServers: { docs: { url: "https://example.com/mcp" } } } },
    // The edge suite fills this cache of wasmtime's.
    variables: { XDG_CACHE_HOME: join(SHARED_CACHE.MCP_BRIDGE_CACHE_DIR, ".cache") },
    // wasmtime cannot be told to trust the test's certificate.
    replace: { "TARGET_URL=https://example.com/mcp": "TARGET_URL=http://127.0.0.1:9000/mcp" },
    notes: {
      "build.sh": BUILDS,
      "./x dist": BUILDS,
      "buildah build": { skip: "it pulls a base image; the deploy suite builds on a stand-in" },
      "cp .dev.vars.example": { before: "cd examples/edge/workerd" },
      "wrangler@": FETCHES,
      // Our host stands in for wrangler, with the same variables.
      "localhost:8787": { before: ". examples/edge/workerd/.dev.vars.example\nmcp-bridge-host edge --port 8787" },
    },
  },
  "docs/eras.md": {
    notes: { curl: WITH_DEMO },
  },
  "docs/errors.md": {
    notes: { "exit 3": { exit: 3 } },
  },
  "docs/flags.md": {
    files: {
      "mocks.json": `{ "mocks": [${example("docs/stdio-reference.md", "@hello.json")}] }`,
      "hello.json": example("docs/stdio-reference.md", "serverInfo"),
      "pins.json": PINS.replace('"add": {', '"send_mail": {'),
      "access.yaml": `${ACCESS}\ngroups:\n  engineering: [reader]`,
    },
    variables: { MCP_BRIDGE_SECRET: "a sealing key of 32 characters or more" },
    // The other verbs' examples want a server with no login.
    replace: { "login https://": "login https://login.", "logout https://": "logout https://login." },
    hosts: { "login.example.com": "MCP server with OAuth" },
  },
  "docs/login.md": {
    files: { "access.yaml": ACCESS },
    hosts: { "id.example.com": "OpenID provider" },
    notes: { "team.json --login": { files: { "team.json": example("docs/login.md", '"tracker"') } } },
  },
  "docs/merging.md": {
    files: { "team.json": example("docs/merging.md", '"memory"') },
    replace: { "/path/to/": "$HOME/" },
  },
  "docs/migrating.md": {
    files: { "servers.json": { mcpServers: { demo: DEMO } }, "app/server.js": 'require("../server.js");' },
    variables: { AUTH_HEADER: "Bearer KEY" },
    notes: { "--body-timeout": { exit: 2 } },
  },
  "docs/oauth.md": {
    hosts: OAUTH,
    notes: { "atlassian.com": PROVIDER, "gitlab.com": PROVIDER, "slack.com": PROVIDER },
  },
  "docs/observing.md": {
    variables: { TOKEN: /\/status\W(?:token=)?([\w-]+)/ },
    notes: { "--metrics-key": WITH_KEYS },
  },
  "docs/operating.md": {
    variables: { KEY: "KEY" },
    notes: { "/servers": { before: "mcp-bridge-host serve --servers team.json --api-key KEY", printsOtherwise: "the page shows a server that has failed" } },
  },
  "docs/platforms.md": {
    notes: { "./x ": BUILDS, "target/release/": BUILDS, "cargo ": BUILDS },
  },
  "docs/plugins.md": {
    files: { "redactor.wasm": readFileSync(built("redactor")), "blocklist.wasm": readFileSync(built("passthrough-plugin")) },
    notes: { "pip install": FETCHES, componentize: BUILDS, "blocklist.wasm=": STAND_IN, "cargo ": BUILDS, "jco@": BUILDS },
  },
  "docs/policy.md": {
    notes: { "pins pins.json": { files: { "pins.json": PINS } } },
  },
  "docs/sandbox.md": {
    files: { "server.py": PYTHON_SERVER },
    replace: { "/srv/notes": "$HOME/notes" },
    notes: { "-- npx": WITH_NPM, "-- uvx": FETCHES, "doctor ": { exit: 1 } },
  },
  "docs/security.md": {
    notes: { curl: { exit: 22 } },
  },
  "docs/serve.md": {
    files: { "app/server.py": PYTHON_SERVER, ".env": example("docs/serve-reference.md", "RAW="), "keys.txt": "KEY\n" },
    hosts: { "login.example.com": "OpenID provider" },
  },
  "docs/serve-reference.md": {
    notes: { "microsoftonline.com": PROVIDER },
  },
  "docs/stdio.md": {
    files: { "mocks.json": example("docs/stdio.md", '"mocks"') },
  },
  "docs/teams.md": {
    files: {
      // The tests do not install the third server.
      "team.json": example("docs/teams.md", '"git"').replaceAll("/srv/project", "notes").replace("sequential-thinking", "memory"),
      "access.yaml": ACCESS,
    },
    notes: { "access check": { exit: 1 }, "sudo ": AS_ROOT },
  },
  "docs/wasm-servers.md": {
    files: Object.fromEntries([".", "examples/wasm-server", "examples/wasm-server-js", "examples/wasm-server-python"].map((folder) => [`${folder}/server.wasm`, WASM_SERVER])),
    notes: { "pip install": FETCHES, "componentize ": BUILDS, "cargo ": BUILDS, "jco@": BUILDS, "doctor ": STAND_IN, "echo ": STAND_IN },
  },
};

export function noteOn(page: string, command: string): Note {
  return Object.assign({}, ...Object.entries(SETUPS[page]?.notes ?? {}).filter(([part]) => command.includes(part)).map(([, note]) => note));
}
