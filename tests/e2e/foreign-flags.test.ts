// Every flag and variable that the other bridges document: it is taken, or met with what to do in its place.
// foreign-command-lines.test.ts and the tests of each feature show what those that are taken do.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { BRIDGE, runToEnd, serve } from "../support/bridge.ts";
import { Remote } from "../support/remote.ts";
import { scratchDir } from "../support/scratch.ts";

const CLIENT = `--static-oauth-client-info {"client_id":"a","client_secret":"b"}`;

/** For each tool and the start of its line here, the flags that are taken, and the others with their advice. */
const TOOLS = [
  ["mcp-remote 0.15.1", "connect URL", [
    "3334", "--header A:b", "--header-file headers.txt", "--resource https://a.example", "--authorize-param a=b", "--disable-resource-parameter",
    "--host 127.0.0.1", "--callback-path /back", "--auth-success-url https://a.example/done", "--allow-http", "--debug", "--silent", "--enable-proxy",
    "--ignore-tool delete*", "--auth-timeout 60", "--keep-alive", "--keep-alive --ping-interval 60", "--transport sse-only",
    '--static-oauth-client-metadata {"scope":"a"}', CLIENT, "--client-metadata-url https://a.example/client", `--client-credentials ${CLIENT}`,
    `--client-credentials --token-endpoint https://a.example/token ${CLIENT}`, "--device-code", "--disable-cookies", "--use-id-token", "--version",
  ], { "--connect-timeout 30": /--timeout/, "--headers-timeout 30": /--timeout/, "--body-timeout 0": /--timeout/, "--ipv4": /leave it out/, "--protocol auto": /--server-era/ }],
  ["supergateway 4.0.0", "serve --stdio LINE", [
    "--outputTransport sse", "--outputTransport streamableHttp --stateful --sessionTimeout 60000", "--baseUrl http://localhost:8000", "--ssePath /a",
    "--messagePath /b", "--streamableHttpPath /c", "--logLevel none", "--cors", "--healthEndpoint /healthz",
  ], { "--outputTransport ws": /use sse or streamableHttp/, "--header a:b": /--api-key/, "--oauth2Bearer a": /--api-key/, "--sse URL": /connect URL/, "--protocolVersion 1": /--server-era/ }],
  ["supergateway 4.0.0", "connect", ["--sse URL --header a:b --oauth2Bearer c", "--streamableHttp URL --outputTransport stdio --logLevel debug"], { "URL --stateful": /verbs: serve/ }],
  ["mcp-proxy 6.11.8 from npm", "serve --demo", ["--stateless", "--debug", "--apiKey a", "--host 127.0.0.1"], {
    "--server sse": /leave it out/, "--endpoint /a": /--path/, "--sseEndpoint /a": /--sse-path/, "--streamEndpoint /a": /--path/, "--modern": /leave it out/,
    "--no-modern": /leave it out/, "--upstreamProtocol auto": /--server-era/, "--connectionTimeout 1": /--init-timeout/, "--requestTimeout 1": /--timeout/,
    "--keepAliveTimeout 1": /leave it out/, "--sessionIdleTimeout 1": /--session-timeout/, "--eventStore": /--resume-buffer/, "--no-eventStore": /--resume-buffer/,
    "--eventStoreMaxEvents 1": /--resume-buffer/, "--maxBodySize 1": /--max-message/, "--shell": /sh -c/, "--sslCa a": /--tls-cert/, "--sslCert a": /--tls-cert/,
    "--sslKey a": /--tls-key/, "--corsAddAllowedHeader a": /leave it out/, "--gracefulShutdownTimeout 1": /--drain-timeout/,
  }],
  ["mcp-proxy 0.13.0 from PyPI", "serve --demo", [
    "--cwd .", "--pass-environment", "--allow-origin https://a.example https://b.example", "--named-server a LINE", "--named-server-config servers.json", "--log-level INFO",
  ], {
    "-e a b": /--env NAME=VALUE/, "--no-pass-environment": /env -i/, "--expose-header a": /leave it out/, "--no-stateless": /leave it out/,
    "--no-debug": /leave it out/, "--sse-port 1": /--port/, "--sse-host a": /--host/, "--transport sse": /verbs: connect/,
  }],
  ["mcp-proxy 0.13.0 from PyPI", "serve", [], { "--env ABSENT b cat": /NAME=VALUE/ }],
  ["mcp-proxy 0.13.0 from PyPI", "connect URL", ["--transport streamablehttp", "--transport=sse"], {
    "--headers a b": /--header 'Name: value'/, "-H a b": /-H 'Name: value'/, "--client-id a": /--static-oauth-client-info/, "--client-secret a": /--static-oauth-client-info/,
    "--token-url a": /--token-endpoint/, "--username a": /USER:PASSWORD@/, "--password a": /USER:PASSWORD@/, "--digest": /Basic/, "--verify-ssl": /--ca-file/, "--no-verify-ssl": /--ca-file/,
  }],
  ["sugarcoat", "serve --stdio LINE", ["--path /a", "--health /b", "--env-file a.env --env-file a.env", "--env-file a.env a.env", "--cors", "--log-level none", "--init-timeout 5"], {}],
  ["the stdio-to-HTTP adapter", "connect --target-url URL", ["--auth a", "--auth-header a", "--stdio", "--timeout 5"], {}],
  ["Dev Proxy", "stdio", ["-?", "-h", "-c rc.json true", "--config-file rc.json true", "--stdio-mocks-file mocks.json true", "--no-stdio-mocks true", "--log-level information true"], {}],
];

async function prepare(t, line) {
  const cwd = scratchDir(t);
  const servers = JSON.stringify({ mcpServers: { a: { command: BRIDGE, args: ["demo-server"] } } });
  const files = { "headers.txt": "A: b", "a.env": "A=b", "servers.json": servers, "rc.json": '{"plugins":[]}', "mocks.json": '{"mocks":[]}' };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content);
  const values = { URL: (await Remote.start(t)).url, LINE: `'${BRIDGE}' demo-server` };
  return { cwd, args: line.split(" ").map((word) => values[word] ?? word) };
}

for (const [tool, start, taken, refused] of TOOLS) {
  describe(`${tool}: ${start}`, () => {
    for (const flags of taken) {
      test(`${flags} is taken`, async (t) => {
        const { cwd, args } = await prepare(t, `${start} ${flags}`);
        if (args[0] === "serve") return assert.equal((await serve(t, args.slice(1), { cwd })).bridge.exit, undefined);
        const { code, stderr } = await runToEnd(t, args, { cwd });
        assert.equal(code, 0, stderr);
      });
    }

    for (const [flags, advice] of Object.entries(refused)) {
      test(`${flags} is refused by name`, async (t) => {
        const { cwd, args } = await prepare(t, `${start} ${flags}`);
        const { code, stderr } = await runToEnd(t, args, { cwd });
        assert.equal(code, 2, stderr);
        assert.ok(stderr.includes(/-\S+/.exec(flags)[0]), stderr);
        assert.match(stderr, advice);
      });
    }
  });
}

// The variables that work have tests of their own: connect-options, connect-network and credential-flags.
for (const [variable, warning] of Object.entries({
  API_ACCESS_TOKEN: /API_ACCESS_TOKEN is not used.*--auth 'Bearer \$\{API_ACCESS_TOKEN\}'/,
  MCP_REMOTE_CONFIG_DIR: /MCP_REMOTE_CONFIG_DIR is set, so .* logins in its subfolder mcp-bridge.*MCP_BRIDGE_TOKEN_DIR/,
})) {
  test(`${variable} gets a warning that says what to do`, async (t) => {
    const { code, stderr } = await runToEnd(t, ["connect", (await Remote.start(t)).url], { env: { [variable]: "its-value" } });
    assert.deepEqual([code, stderr.includes("its-value")], [0, false], stderr);
    assert.match(stderr, warning);
  });
}
