import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { constants } from "node:http2";
import https from "node:https";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import { runToEnd, serve } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { callTool, Code, echo, initialize, textOf, textResult } from "../support/messages.ts";
import { connected, connectScripted, oldServer, Remote } from "../support/remote.ts";
import { scratchDir, scratchFile } from "../support/scratch.ts";
import { StdioClient } from "../support/stdio-client.ts";
import { until } from "../support/wait.ts";

const tls = makeCertificates({ after });
const trust = ["--ca-file", tls.caFile];

/** A proxy that tunnels and forwards, to loopback only, and notes each request. `ports` are those that it swaps. */
async function startProxy(t, ports = {}, tls = undefined) {
  const seen = [];
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on("request", (request, response) => {
    seen.push(request);
    const { port, pathname } = new URL(request.url);
    const onward = http.request({ host: "127.0.0.1", port: ports[port] ?? port, path: pathname, method: request.method, headers: request.headers });
    onward.on("response", (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)));
    request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("connect", (request, socket) => {
    seen.push(request);
    const port = request.url.split(":")[1];
    const onward = connect(ports[port] ?? Number(port), "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    socket.on("error", () => onward.destroy()).pipe(onward.on("error", () => socket.destroy())).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return { seen, address: `127.0.0.1:${server.address().port}` };
}

/** A SOCKS 5 proxy to loopback, which wants a password and a host's name. It notes both. */
async function startSocksProxy(t) {
  const seen = [];
  const server = createServer(async (socket) => {
    const exchange = async (...bytes) => (await once(socket.write(Buffer.from(bytes)) && socket, "data"))[0];
    await once(socket.on("error", () => {}), "data");
    const [login, request] = [await exchange(5, 2), await exchange(1, 0)];
    seen.push({ user: String(login.subarray(2, 2 + login[1])), password: String(login.subarray(3 + login[1])), host: String(request.subarray(5, -2)) });
    const onward = connect(request.readUInt16BE(request.length - 2), "127.0.0.1", () => socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])));
    socket.pipe(onward.on("error", () => socket.destroy())).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return { seen, address: `127.0.0.1:${server.address().port}` };
}

for (const [name, flags, env] of [["--ca-file", trust], ["the system's roots", [], { SSL_CERT_FILE: tls.caFile }], ["NODE_EXTRA_CA_CERTS", [], { NODE_EXTRA_CA_CERTS: tls.caFile }]]) {
  test(`HTTPS works with ${name}`, async (t) => {
    const { client } = await connected(t, flags, { tls, env });
    assert.equal(textOf(await client.ask(echo(1, "private"))), "private");
  });
}

for (const [name, setUp] of Object.entries({
  "an unknown authority": () => [tls, []],
  "another host's name": (t) => {
    const other = makeCertificates(t, "DNS:other.example");
    return [other, ["--ca-file", other.caFile]];
  },
})) {
  test(`a certificate with ${name} is refused`, async (t) => {
    const [certificates, flags] = setUp(t);
    const { remote, client } = await connectScripted(t, [...flags, "--retry-for", "0"], { tls: certificates });
    const { error } = await client.ask(initialize());
    assert.equal(error.code, Code.unreachable);
    assert.match(error.message, /certificate/i);
    assert.deepEqual(remote.all, []);
  });
}

test("an unreadable --ca-file is fatal, by name", async (t) => {
  const { url } = await Remote.start(t, { tls });
  const { code, stderr } = await runToEnd(t, ["connect", url, "--ca-file", "absent.pem"]);
  assert.notEqual(code, 0);
  assert.match(stderr, /absent\.pem/);
});

test("an unreadable NODE_EXTRA_CA_CERTS gets a warning, and a --ca-file may be saved as on Windows", async (t) => {
  const file = scratchFile(t, `\ufeff${tls.ca}`.replaceAll("\n", "\r\n"));
  const { client } = await connected(t, ["--ca-file", file], { tls, env: { NODE_EXTRA_CA_CERTS: "absent.pem" } });
  await client.bridge.logged(/NODE_EXTRA_CA_CERTS is ignored.*absent\.pem/);
});

test("HTTP/2 carries concurrent calls on one connection", async (t) => {
  const { remote, client } = await connected(t, trust, { tls, http2: true });
  client.send(callTool(1, "slow"));
  const slow = await remote.next("slow");
  assert.equal(textOf(await client.ask(echo(2, "quick"))), "quick");
  slow.json(textResult(slow.message, "slow"));
  assert.equal(textOf(await client.answer(1)), "slow");
  assert.equal(slow.request.httpVersion, "2.0");
  assert.equal(remote.connections.length, 1);
});

test("more open streams than an HTTP/2 connection allows hold up no call", async (t) => {
  const script = (x) => x.subject === "slow" && x.stream();
  const { client } = await connected(t, trust, { tls, http2: true, script });
  for (let id = 1; id <= 250; id++) client.send(callTool(id, "slow"));
  assert.equal(textOf(await client.ask(echo(0, "quick"))), "quick");
});

for (const [code, isSentAgain] of [["NGHTTP2_REFUSED_STREAM", true], ["NGHTTP2_INTERNAL_ERROR", false]]) {
  test(`a call whose stream is reset with ${code} is ${isSentAgain ? "sent again" : "not repeated"}`, async (t) => {
    const { remote, client } = await connected(t, trust, { tls, http2: true, script: (x) => x.subject === "work" });
    client.send(callTool(1, "work"));
    (await remote.next("work")).request.stream.close(constants[code]);
    if (isSentAgain) {
      const again = await remote.next("work");
      again.json(textResult(again.message, "done"));
    }
    assert.equal("result" in (await client.answer(1)), isSentAgain);
    assert.equal(remote.received("work").length, isSentAgain ? 2 : 1);
  });
}

test("calls in a row reuse their connections", async (t) => {
  const { remote, client } = await connected(t);
  for (let id = 0; id < 20; id++) await client.ask(echo(id, ""));
  assert.ok(remote.connections.length <= 4, `${remote.connections.length} connections`);
});

test("an idle connection has TCP keep-alive on", { skip: process.platform !== "linux" && "reads /proc" }, async (t) => {
  const { remote } = await connected(t);
  const port = remote.port.toString(16).toUpperCase().padStart(4, "0");
  // Columns: the remote address, the state (01 is established), the queues, and the timer (02 is keep-alive).
  const row = new RegExp(` 0100007F:${port} 01 \\S+ 02:`);
  await until(() => row.test(readFileSync("/proc/net/tcp", "utf8")), "a keep-alive timer");
});

// Only the proxy knows this name, and one label of it is too long for any name server to be asked.
const FAR = `${"a".repeat(70)}.invalid`;

async function connectFar(t, env, flags = [], options = {}) {
  const { url } = await Remote.start(t, options);
  return new StdioClient(t, ["connect", url.replace("127.0.0.1", FAR), "--retry-for", "0", ...flags], { env });
}

for (const variable of ["HTTP_PROXY", "http_proxy", "ALL_PROXY"]) {
  test(`${variable} is used, with its credentials`, async (t) => {
    const proxy = await startProxy(t);
    const client = await (await connectFar(t, { [variable]: `http://user:pass@${proxy.address}` })).handshake();
    assert.equal(textOf(await client.ask(echo(1, "proxied"))), "proxied");
    assert.equal(proxy.seen[0]?.headers["proxy-authorization"], `Basic ${btoa("user:pass")}`);
  });
}

test("HTTPS_PROXY is used, with its credentials", async (t) => {
  const [proxy, tls] = [await startProxy(t), makeCertificates(t, "DNS:far.invalid")];
  const url = (await Remote.start(t, { tls })).url.replace("127.0.0.1", "far.invalid");
  await new StdioClient(t, ["connect", url, "--ca-file", tls.caFile], { env: { HTTPS_PROXY: `http://user:pass@${proxy.address}` } }).handshake();
  assert.equal(proxy.seen[0]?.headers["proxy-authorization"], `Basic ${btoa("user:pass")}`);
});

for (const scheme of ["http", "https"]) {
  const startFar = async (t) => {
    const far = makeCertificates(t, "DNS:far.invalid");
    const { url } = await Remote.start(t, scheme === "https" ? { tls: far } : {});
    return ["connect", url.replace("127.0.0.1", "far.invalid"), "--ca-file", far.caFile];
  };

  test(`an ${scheme} URL is reached through a SOCKS proxy, with its credentials`, async (t) => {
    const proxy = await startSocksProxy(t);
    await new StdioClient(t, await startFar(t), { env: { ALL_PROXY: `socks5h://user:pass@${proxy.address}` } }).handshake();
    assert.deepEqual(proxy.seen[0], { user: "user", password: "pass", host: "far.invalid" });
  });

  test(`an ${scheme} URL is reached through a proxy that has TLS itself`, async (t) => {
    const proxy = await startProxy(t, {}, tls);
    await new StdioClient(t, [...(await startFar(t)), ...trust], { env: { ALL_PROXY: `https://${proxy.address}` } }).handshake();
    assert.equal(proxy.seen[0].method, scheme === "https" ? "CONNECT" : "POST");
  });
}

test("loopback, and a host in NO_PROXY, are not left to a proxy", async (t) => {
  const proxy = await startProxy(t);
  const HTTP_PROXY = `http://${proxy.address}`;
  await connected(t, [], { env: { HTTP_PROXY } });
  assert.equal((await (await connectFar(t, { HTTP_PROXY, NO_PROXY: ".invalid" })).ask(initialize())).error.code, Code.unreachable);
  assert.deepEqual(proxy.seen, []);
});

for (const [exceptions, isProxied] of [["*", false], ["*.INVALID", false], [`${FAR}:PORT`, false], [`${FAR}:1, *.test`, true]]) {
  test(`with no_proxy=${exceptions.replace(FAR, "HOST")} the proxy is ${isProxied ? "used" : "not used"}`, async (t) => {
    const [proxy, { url, port }] = [await startProxy(t), await Remote.start(t)];
    const env = { http_proxy: proxy.address, NO_PROXY: "other.test", no_proxy: exceptions.replace("PORT", port) };
    const { result } = await new StdioClient(t, ["connect", url.replace("127.0.0.1", FAR), "--retry-for", "0"], { env }).ask(initialize());
    assert.deepEqual([Boolean(result), proxy.seen.length > 0], [isProxied, isProxied]);
  });
}

for (const status of [301, 302, 307, 308]) {
  test(`a ${status} within the origin keeps the method, body and headers`, async (t) => {
    const script = (x) => x.request.url === "/mcp" && x.reply(status, { location: "/moved/" });
    const { remote, client } = await connected(t, ["--header", "X-Team: blue", "--auth", "Bearer secret"], { script });
    assert.equal(textOf(await client.ask(echo(1, "moved"))), "moved");
    const { request, headers } = remote.received("echo").at(-1);
    assert.deepEqual([request.method, request.url, headers["x-team"], headers.authorization], ["POST", "/moved/", "blue", "Bearer secret"]);
  });
}

test("after a 303 the outcome is fetched with a GET that has no body, and the call is not sent again", async (t) => {
  const { remote, client } = await connected(t, ["--auth", "Bearer secret"], { script: (x) => x.request.url === "/outcome" });
  client.send(callTool(1, "work"));
  const call = await remote.next("work");
  call.reply(303, { location: "/outcome" });
  const { request, headers } = (await remote.take((x) => x.request.url === "/outcome")).json(textResult(call.message, "done"));
  assert.equal(textOf(await client.answer(1)), "done");
  assert.deepEqual([request.method, headers["content-type"], headers.authorization], ["GET", undefined, "Bearer secret"]);
  assert.equal(remote.received("work").length, 1);
});

for (const status of [404, 429]) {
  test(`a ${status} for the outcome of a 303 fails the call, and does not send it again`, async (t) => {
    const script = (x) => (x.subject === "work" ? x.reply(303, { location: "/outcome" }) : x.request.url === "/outcome" && x.reply(status));
    const { remote, client } = await connected(t, [], { script });
    assert.match((await client.ask(callTool(1, "work"))).error.message, /may have run.*outcome of a 303/);
    assert.equal(remote.received("work").length, 1);
  });
}

test("a redirect to another origin is refused", async (t) => {
  const other = await Remote.start(t);
  const { client } = await connectScripted(t, ["--auth", "Bearer secret"], { script: (x) => x.reply(307, { location: other.url }) });
  assert.match((await client.ask(initialize())).error.message, /redirect/i);
  assert.equal(other.connections.length, 0);
});

test("a redirect loop ends in an error", async (t) => {
  const { client } = await connectScripted(t, [], { script: (x) => x.reply(307, { location: "/mcp" }) });
  assert.match((await client.ask(initialize())).error.message, /redirect/i);
});

for (const authority of ["127.0.0.1:PORT", "127.0.0.1"]) {
  test(`behind TLS, a redirect to http://${authority} stays on https`, async (t) => {
    const script = (x) => x.request.url === "/mcp" && x.reply(307, { location: `http://${authority.replace("PORT", x.request.socket.localPort)}/moved` });
    const { remote, client } = await connected(t, trust, { tls, script });
    assert.equal(textOf(await client.ask(echo(1, "private"))), "private");
    assert.equal(remote.received("echo").at(-1).request.url, "/moved");
  });
}

test("behind TLS, an endpoint that is named with http stays on https", async (t) => {
  const { client } = await connected(t, trust, { tls, ...oldServer(405, "http://127.0.0.1/messages?session=1") });
  assert.equal(textOf(await client.ask(echo(1, "private"))), "private");
});

test("a redirect from http to the same host's https is followed, and nothing more goes in the clear", async (t) => {
  const tls = makeCertificates(t, "DNS:far.invalid");
  const [plain, secure] = [await Remote.start(t, { script: (x) => x.reply(301, { location: "https://far.invalid/mcp" }) }), await Remote.start(t, { tls })];
  const ALL_PROXY = (await startProxy(t, { "": plain.port, 443: secure.port })).address;
  const client = await new StdioClient(t, ["connect", "http://far.invalid/mcp", "--ca-file", tls.caFile], { env: { ALL_PROXY } }).handshake();
  assert.equal(textOf(await client.ask(echo(1, "private"))), "private");
  assert.equal(plain.all.length, 1);
});

test("the manual's certificate fits the URL that the log prints", async (t) => {
  const cwd = scratchDir(t);
  execSync(/^openssl req[^`]*/m.exec(readFileSync(join(import.meta.dirname, "../../docs/serve.md"), "utf8"))[0], { cwd, stdio: "pipe" });
  const { bridge } = await serve(t, ["--demo", "--tls-cert", "cert.pem", "--tls-key", "key.pem"], { cwd });
  const [, url] = await bridge.logged(/listening on (https:\S+)/);
  await new StdioClient(t, ["connect", url, "--ca-file", "cert.pem"], { cwd }).handshake();
});
