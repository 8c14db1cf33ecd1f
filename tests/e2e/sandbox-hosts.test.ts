// --allow-net HOST for a native server. Every name leads to loopback, and every target is the test's own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { test } from "node:test";
import { runToEnd } from "../support/bridge.ts";
import { makeCertificates } from "../support/certificates.ts";
import { confine, site, withNames, without } from "../support/confined.ts";

const allow = (...grants) => grants.flatMap((grant) => ["--allow-net", grant]);

async function listening(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

async function secureSite(t, name) {
  const { caFile, cert, key } = makeCertificates(t, `DNS:${name}`);
  const port = await listening(t, createSecureServer({ cert, key }, (_, response) => response.end("a secure page")));
  return { port, trust: ["--allow-read", caFile, "--env", `SSL_CERT_FILE=${caFile}`] };
}

test("a granted host is reached in plain HTTP and in TLS, and another port is refused and logged once", async (t) => {
  const [open, closed, secure] = [await site(t), await site(t), await secureSite(t, "localhost")];
  const { call, bridge } = await confine(t, [...allow(`localhost:${open.port}`, `LOCALHOST:${secure.port}`), ...secure.trust]);
  assert.equal(await call("fetch", `http://localhost:${open.port}`), "a page");
  assert.equal(await call("fetch", `https://localhost:${secure.port}`), "a secure page");
  for (const scheme of ["http", "https", "http"]) assert.match(await call("fetch", `${scheme}://localhost:${closed.port}`), /403/);
  assert.match(await call("fetch", open.origin), /^403/);
  await bridge.logged(new RegExp(`add --allow-net 127.0.0.1:${open.port}`));
  assert.equal(bridge.stderr.split(`add --allow-net localhost:${closed.port}`).length, 2);
  assert.deepEqual([open.connections, closed.connections], [1, 0]);
});

test("Node's own fetch finds the proxy", async (t) => {
  const open = await site(t);
  const script = `fetch("http://localhost:${open.port}").then((reply) => reply.text()).then(console.log)`;
  const { stdout } = await runToEnd(t, ["stdio", "--sandbox", ...allow(`localhost:${open.port}`), "node", "-e", script]);
  assert.equal(stdout, "a page\n");
});

for (const hasPort of [false, true]) {
  test(`a server that ignores the proxy reaches nothing${hasPort ? " but a granted :PORT" : ""}`, async (t) => {
    const [named, anywhere] = [await site(t), await site(t)];
    const { call, bridge } = await confine(t, allow(`127.0.0.1:${named.port}`, ...(hasPort ? [`:${anywhere.port}`] : [])));
    const proxyPort = new URL(JSON.parse(await call("environment")).HTTPS_PROXY).port;
    for (const target of [named.port, `127.0.0.2:${proxyPort}`]) assert.equal(await call("connect", target), "EACCES", target);
    await bridge.logged(new RegExp(`may not connect to 127.0.0.1:${named.port} without the proxy`));
    assert.equal(named.connections, 0);
    assert.equal(await call("open a socket", "AF_INET SOCK_DGRAM"), hasPort ? "done" : "EACCES");
    assert.equal(await call("connect", anywhere.port), hasPort ? "done" : "EACCES");
    assert.match(await call("fetch", anywhere.origin), hasPort ? /^a page/ : /^403/);
  });
}

test("a name that leads to loopback is refused, unless that address is granted too", async (t) => {
  const { port } = await site(t);
  const launcher = withNames(t, "corp.test", "a.corp.test", "mycorp.test");
  const alone = await confine(t, allow(`*.corp.test:${port}`), { launcher });
  assert.match(await alone.call("fetch", `http://a.corp.test:${port}`), /^403.*not public/);
  await alone.bridge.logged(new RegExp(`a.corp.test, since its address 127.0.0.1 is not public.*--allow-net 127.0.0.1:${port}`));
  const { call } = await confine(t, allow(`*.corp.test:${port}`, `127.0.0.1:${port}`), { launcher });
  assert.equal(await call("fetch", `http://A.corp.test:${port}`), "a page");
  for (const name of ["corp.test", "mycorp.test"]) assert.match(await call("fetch", `http://${name}:${port}`), /^403/, name);
});

test("the host that is judged is the one that gets the request, whatever else the request says", async (t) => {
  const open = await site(t, ({ headers, url }, response) => response.end(`${headers.host} ${url} ${headers["proxy-authorization"]}`));
  const [closed, { call }] = [await site(t), await confine(t, allow(`localhost:${open.port}`))];
  const ask = (line, more = "") => call("tell the proxy", `${line} HTTP/1.1\r\nhost: other.test\r\nconnection: close\r\n${more}\r\n`);
  assert.match(await ask(`GET http://localhost:${open.port}/a?b`, "proxy-authorization: x\r\n"), new RegExp(`localhost:${open.port} /a\\?b undefined$`));
  assert.match(await ask(`GET http://localhost:${open.port}@127.0.0.1:${closed.port}/`), /^HTTP\/1.1 403/);
  for (const line of ["GET /", "CONNECT localhost", `GET ftp://localhost:${open.port}/`]) assert.match(await ask(line), /^HTTP\/1.1 400/, line);
  assert.equal(closed.connections, 0);
});

test("the user's own proxy is used beyond ours, and the server never sees its password", async (t) => {
  const [secure, seen] = [await secureSite(t, "api.corp.test"), []];
  const note = ({ method, url, headers }) => seen.push(`${method} ${url} ${atob(headers["proxy-authorization"].slice(6))}`);
  const theirs = createServer((request, response) => (note(request), response.end("by proxy"))).on("connect", (request, near) => {
    note(request);
    const far = connect(secure.port, "127.0.0.1", () => (near.write("HTTP/1.1 200 OK\r\n\r\n"), near.pipe(far).pipe(near)));
    for (const side of [near, far]) side.on("error", () => {});
    t.after(() => [near, far].forEach((side) => side.destroy()));
  });
  const proxy = `http://me:secret-1@127.0.0.1:${await listening(t, theirs)}`;
  const { call } = await confine(t, [...allow("api.corp.test"), ...secure.trust], { env: { HTTPS_PROXY: proxy, http_proxy: proxy }, launcher: withNames(t) });
  assert.deepEqual([await call("fetch", "https://api.corp.test"), await call("fetch", "http://api.corp.test/a")], ["a secure page", "by proxy"]);
  assert.match(await call("fetch", "https://other.corp.test"), /403/);
  assert.deepEqual(seen, ["CONNECT api.corp.test:443 me:secret-1", "GET http://api.corp.test/a me:secret-1"]);
  assert.doesNotMatch(await call("environment"), /secret-1/);
});

test("a granted host that is down gives an error that says so", async (t) => {
  const gone = createServer();
  const port = await listening(t, gone);
  gone.close();
  const { call } = await confine(t, allow(`localhost:${port}`));
  assert.match(await call("fetch", `http://localhost:${port}`), /^502.*cannot reach localhost.*refused/);
});

test("hosts are enforced without namespaces too, and nothing starts where they cannot be", async (t) => {
  const [open, closed] = [await site(t), await site(t)];
  const flags = allow(`127.0.0.1:${open.port}`);
  const { call } = await confine(t, flags, { launcher: without("unshare") });
  assert.deepEqual([await call("fetch", open.origin), await call("connect", closed.port)], ["a page", "EACCES"]);
  const { code, stdout, stderr } = await runToEnd(t, ["stdio", "--sandbox", ...flags, "echo", "started"], { launcher: without("pidfd_getfd") });
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /--allow-net HOST.*cannot be enforced.*pidfd_getfd.*SYS_PTRACE/);
});
