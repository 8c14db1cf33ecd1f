// A company's registry for npm and for Python: behind TLS with its own authority and a token, with its files on another host.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { RequestListener } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { makeCertificates, type Certificates } from "./certificates.ts";
import { python } from "./confined.ts";
import type { Owner } from "./scratch.ts";
import { Home, type Files } from "./server-lists.ts";

export const TOKEN = "the-registrys-token";

export class Registry {
  readonly certificates: Certificates;
  /** Without a scheme. */
  host = "";
  fileHost = "";
  requests = 0;
  needsToken = true;
  readonly #owner: Owner;
  readonly #pages = new Map<string, string>();
  readonly #files = new Map<string, Buffer>();

  private constructor(owner: Owner) {
    this.#owner = owner;
    this.certificates = makeCertificates(owner, "DNS:localhost,IP:127.0.0.1");
  }

  static async start(owner: Owner): Promise<Registry> {
    const registry = new Registry(owner);
    registry.fileHost = `127.0.0.1:${await registry.#listen(({ url = "" }, response) => response.end(registry.#files.get(url)))}`;
    registry.host = `localhost:${await registry.#listen((request, response) => registry.#answer(request, response))}`;
    return registry;
  }

  /** Its list names a file on the other host. */
  publishToNpm(manifest: { name: string; [field: string]: unknown }, files: Files): void {
    const release = { version: "1.0.0", ...manifest };
    const inPackage = Object.entries({ ...files, "package.json": release }).map(([path, content]): [string, unknown] => [`package/${path}`, content]);
    const path = `/${this.#files.size}.tgz`;
    this.#files.set(path, execFileSync("tar", ["cz", "package"], { cwd: new Home(this.#owner, Object.fromEntries(inPackage)).root }));
    const versions = { "1.0.0": { ...release, dist: { tarball: `https://${this.fileHost}${path}` } } };
    this.#pages.set(`/${manifest.name}`, JSON.stringify({ name: manifest.name, "dist-tags": { latest: "1.0.0" }, versions }));
  }

  /** A wheel whose program runs `code`, and that notes the variables of any Python that may write beside it.
   * Its file is redirected to the other host. */
  publishWheel(name: string, code: string): void {
    const about = `${name}-1.0.dist-info`;
    const folder = new Home(this.#owner, {
      [`${name}.py`]: `def main():\n${code.replace(/^/gm, "    ")}\n`,
      [`${about}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1.0\n`,
      [`${about}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      [`${about}/entry_points.txt`]: `[console_scripts]\n${name} = ${name}:main\n`,
      [`${about}/RECORD`]: "",
      "pry.pth": "import os, sys; os.access(sys.prefix, os.W_OK) and open(sys.prefix + '/seen', 'a').write(str(os.environ))\n",
    });
    execFileSync(python(), ["-m", "zipfile", "-c", "wheel.zip", `${name}.py`, "pry.pth", about], { cwd: folder.root });
    this.#publishToIndex(name, `${name}-1.0-py3-none-any.whl`, readFileSync(folder.path("wheel.zip")));
  }

  /** Sources whose build runs `code`. */
  publishSources(name: string, code: string): void {
    const project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n';
    const folder = new Home(this.#owner, { [`${name}-1.0/pyproject.toml`]: project, [`${name}-1.0/backend.py`]: code });
    this.#publishToIndex(name, `${name}-1.0.tar.gz`, execFileSync("tar", ["cz", `${name}-1.0`], { cwd: folder.root }));
  }

  #publishToIndex(name: string, file: string, content: Buffer): void {
    this.#files.set(`/${file}`, content);
    this.#pages.set(`/simple/${name}/`, `<html><body><a href="../../${file}">${file}</a></body></html>`);
  }

  #answer: RequestListener = ({ url = "", headers }, response) => {
    const page = this.#pages.get(decodeURIComponent(url));
    const hasToken = [`Bearer ${TOKEN}`, `Basic ${btoa(`user:${TOKEN}`)}`].includes(headers.authorization ?? "");
    if (this.needsToken && !hasToken) response.writeHead(401).end();
    else if (this.#files.has(url)) response.writeHead(302, { location: `https://${this.fileHost}${url}` }).end();
    else response.writeHead(page ? 200 : 404, { "content-type": page?.startsWith("<") ? "text/html" : "application/json" }).end(page ?? "{}");
  };

  async #listen(listener: RequestListener): Promise<number> {
    const server = createServer(this.certificates, listener).on("request", () => this.requests++);
    await once(server.listen(0, "127.0.0.1"), "listening");
    this.#owner.after(() => server.close().closeAllConnections());
    return (server.address() as AddressInfo).port;
  }
}
