// The status page. All that comes from servers and clients is set as text, and never as HTML.

/**
 * @typedef {{ tool: string, was: string, now: string, sha256: string }} Change
 * @typedef {{ name: string, state: string, cause: string | null, era: string | null, transport: string, grants: string[], restarts: number,
 *   can_restart: boolean, stderr: string[], tools: { name: string, tokens: number }[] | null, changed_tools: Change[] }} Server
 * @typedef {{ time: number, caller: string | null, server: string | null, method: string, tool: string | null, outcome: string, duration_ms: number }} Call
 * @typedef {{ time: number, calls: number, errors: number, total_ms: number }} Second
 * @typedef {{ now: number, servers: Server[], recent: Call[], seconds: Second[],
 *   endpoint: { path: string, is_at_root: boolean, needs_key: boolean } | null }} Data
 * @typedef {{ name: string, url: string, headers?: Record<string, string> }} Entry
 */

const REFRESH_MS = 2000;
const [SPAN, BIN] = [300, 5];
const FILTERS = /** @type {const} */ (["server", "tool", "caller"]);

/** @type {(key: string, shape: (entry: Entry) => object) => (entries: Entry[]) => string} */
const asJson = (key, shape) => (entries) => JSON.stringify({ [key]: Object.fromEntries(entries.map((entry) => [entry.name, shape(entry)])) }, null, 2);

/** @type {Record<string, [place: string, write: (entries: Entry[]) => string]>} */
const EDITORS = {
  "Claude Code": [".mcp.json in your project", asJson("mcpServers", ({ url, headers }) => ({ type: "http", url, headers }))],
  "Claude Desktop": ["claude_desktop_config.json", asJson("mcpServers", ({ url, headers }) => ({ command: "mcp-bridge-host", args: ["connect", url, ...(headers ? ["--auth", headers.Authorization] : [])] }))],
  Codex: ["~/.codex/config.toml", (entries) => entries.map(({ name, url, headers }) => `[mcp_servers.${JSON.stringify(name)}]\nurl = ${JSON.stringify(url)}${headers ? `\nhttp_headers = { Authorization = "${headers.Authorization}" }` : ""}`).join("\n\n")],
  Cursor: ["~/.cursor/mcp.json", asJson("mcpServers", ({ url, headers }) => ({ url, headers }))],
  "VS Code": [".vscode/mcp.json", asJson("servers", ({ url, headers }) => ({ type: "http", url, headers }))],
};

/** @type {Data | undefined} */
let latest;
/** What each server's card shows. One that would not change is left alone, and so keeps its selection. @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @type {(selector: string) => HTMLSelectElement} */
const select = (selector) => /** @type {HTMLSelectElement} */ (find(selector));

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** @type {(label: string, name: string, fields: Record<string, string>) => HTMLElement} */
function actionButton(label, name, fields) {
  const button = make("button", "", label);
  button.onclick = async () => {
    const reply = await fetch(`/status/${name}`, { method: "POST", headers: { "X-MCP-Bridge-Action": name }, body: new URLSearchParams(fields) });
    find("#notice").textContent = reply.ok ? `${label}: done.` : (await reply.json()).error.message;
    await refresh();
  };
  return button;
}

/** The lines that only one side has. Characters that a page would not show are spelt out. @type {(change: Change) => HTMLElement} */
function difference(change) {
  const spell = (/** @type {string} */ text) => text.replace(/[\p{Cf}\p{Co}\u2028\u2029]/gu, (letter) => `\\u{${letter.codePointAt(0)?.toString(16)}}`);
  const [was, now] = [change.was, change.now].map((text) => spell(JSON.stringify(JSON.parse(text), null, 1)).split("\n"));
  let [start, end] = [0, 0];
  while (start < was.length && was[start] === now[start]) start++;
  while (end < Math.min(was.length, now.length) - start && was.at(-1 - end) === now.at(-1 - end)) end++;
  const part = (/** @type {string[]} */ lines, /** @type {string} */ mark) => lines.slice(start, lines.length - end).map((line) => `${mark} ${line}\n`).join("");
  return make("pre", "", make("del", "", part(was, "-")), make("ins", "", part(now, "+")));
}

/** @type {(server: Server) => HTMLElement} */
function serverCard(server) {
  const { name, state, tools } = server;
  const tokens = (tools ?? []).reduce((sum, tool) => sum + tool.tokens, 0);
  const rows = (tools ?? []).map((tool) => make("tr", "", make("td", "", tool.name), make("td", "", `${tool.tokens} tokens`)));
  return make("section", "card",
    make("div", "row spread", make("h3", "", `${name} `, make("span", state, state)), server.can_restart ? actionButton("Restart", "restart", { server: name }) : ""),
    make("p", "failed", server.cause ?? ""),
    make("p", "faint", server.transport),
    make("p", "faint", [`era: ${server.era ?? "not known yet"}`, `restarts: ${server.restarts}`, ...server.grants].join(" · ")),
    ...server.changed_tools.map((change) => make("div", "", make("p", "warning", `${change.tool} has changed, and is withheld.`), difference(change),
      actionButton(`Accept ${change.tool}`, "accept", { server: name, tool: change.tool, sha256: change.sha256 }))),
    tools ? make("details", "", make("summary", "", `${tools.length} tools, about ${tokens} tokens in a prompt`), make("table", "", ...rows))
      : make("p", "faint", "Its tools will show once a client has listed or called them."),
    make("details", "", make("summary", "", "Last lines of stderr"), make("pre", "", server.stderr.join("\n") || "The bridge has seen none.")));
}

/** @type {(servers: Server[]) => void} */
function showServers(servers) {
  const holder = find("#servers");
  servers.forEach((server, place) => {
    const [old, text] = [holder.children[place], JSON.stringify(server)];
    if (old && shown.get(old) === text) return;
    const card = serverCard(server);
    shown.set(card, text);
    if (!old) return holder.append(card);
    const controls = (/** @type {Element} */ parent) => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("button, summary")]);
    const focused = controls(old).findIndex((control) => control === document.activeElement);
    [...old.querySelectorAll("details")].reverse().forEach(({ open }, index) => [...card.querySelectorAll("details")].at(-1 - index)?.toggleAttribute("open", open));
    old.replaceWith(card);
    controls(card)[focused]?.focus();
  });
  [...holder.children].slice(servers.length).forEach((card) => card.remove());
}

/** @type {(data: Data) => void} */
function showPlots({ now, seconds }) {
  const bins = Array.from({ length: SPAN / BIN }, () => ({ calls: 0, errors: 0, total_ms: 0 }));
  for (const second of seconds) {
    const bin = bins[bins.length - 1 - Math.floor((Math.floor(now / 1000) - second.time) / BIN)];
    if (bin) for (const key of /** @type {const} */ (["calls", "errors", "total_ms"])) bin[key] += second[key];
  }
  /** @type {[string, string, number[]][]} */
  const plots = [["calls", "", bins.map((bin) => bin.calls / BIN)], ["errors", "", bins.map((bin) => bin.errors / BIN)], ["latency", " ms", bins.map((bin) => bin.total_ms / (bin.calls || 1))]];
  for (const [id, unit, values] of plots) {
    const most = Math.max(...values);
    find(`#${id} path`).setAttribute("d", `M${values.map((value, place) => `${(place * SPAN) / (values.length - 1)},${98 - (96 * value) / (most || 1)}`).join("L")}`);
    find(`#${id} p`).textContent = most ? `now ${values[values.length - 1].toFixed(1)}${unit}, at most ${most.toFixed(1)}${unit}` : "none";
  }
}

/** @type {(calls: Call[]) => void} */
function showCalls(calls) {
  for (const key of FILTERS) {
    const list = select(`#by-${key}`);
    const known = new Set([...list.options].map((option) => option.value));
    for (const value of new Set(calls.map((call) => call[key] ?? ""))) if (!known.has(value) && list.length < 500) list.add(new Option(value.slice(0, 40), value));
  }
  const chosen = calls.filter((call) => FILTERS.every((key) => ["", call[key]].includes(select(`#by-${key}`).value)));
  find("#no-calls").textContent = chosen.length ? "" : calls.length ? "No recent call fits these filters." : "No calls yet. Connect an editor as below, and its calls will show here.";
  find("#recent tbody").replaceChildren(...chosen.slice(0, 100).map((call) => make("tr", "",
    ...[new Date(call.time).toLocaleTimeString(), call.caller ?? "", call.server ?? "", `${call.method} ${call.tool ?? ""}`].map((text) => make("td", "", text)),
    make("td", call.outcome, call.outcome.replace("_", " ")), make("td", "", `${call.duration_ms.toFixed(1)} ms`))));
}

/** @type {(data: Data) => void} */
function showSnippet({ endpoint, servers }) {
  find("#chooser").style.display = endpoint ? "" : "none";
  if (!endpoint) return void (find("#place").textContent = "This bridge has its one client on stdio. To connect more, run it with serve.");
  const headers = endpoint.needs_key ? { Authorization: "Bearer YOUR_KEY" } : undefined;
  const below = servers.map(({ name }) => ({ name, url: `${location.origin}/servers/${encodeURIComponent(name)}${endpoint.path}`, headers }));
  const [place, write] = EDITORS[select("#editor").value];
  const text = write(endpoint.is_at_root ? [{ name: "bridge", url: location.origin + endpoint.path, headers }] : below);
  find("#place").textContent = `Add this to ${place}.`;
  if (find("#snippet").textContent !== text) find("#snippet").textContent = text;
}

/** @returns {Promise<void>} */
async function refresh() {
  const reply = await fetch("/status.json").catch(() => undefined);
  const notice = find("#notice");
  if (!reply?.ok) return void (notice.textContent = reply ? "Trouble: you are no longer signed in. Reload the page." : "Trouble: the bridge does not answer. Trying again.");
  if (notice.textContent?.startsWith("Trouble")) notice.textContent = "";
  const data = /** @type {Data} */ (await reply.json());
  latest = data;
  showServers(data.servers);
  showPlots(data);
  showCalls(data.recent);
  showSnippet(data);
}

select("#editor").append(...Object.keys(EDITORS).map((name) => new Option(name)));
select("#editor").onchange = () => latest && showSnippet(latest);
for (const key of FILTERS) select(`#by-${key}`).onchange = () => latest && showCalls(latest.recent);
find("#copy").onclick = async () => {
  getSelection()?.selectAllChildren(find("#snippet"));
  // A page that is not on HTTPS or on loopback has no clipboard.
  const isCopied = await navigator.clipboard?.writeText(find("#snippet").textContent ?? "").then(() => true, () => false);
  find("#notice").textContent = isCopied ? "Copied." : "The snippet is selected. Copy it with your keyboard.";
};
for (;;) {
  if (!document.hidden || !latest) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
