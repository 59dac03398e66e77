// Draws the page. All text from the data goes in as text nodes, and never as markup.

/** @typedef {{name: string, points: [number, number][]}} Series */
/** @typedef {{title: string, x: string, series: Series[]}} Chart */
/** @typedef {{title: string, head: string[], rows: (string | number)[][]}} Table */
/** @typedef {{author: string, team: string, change: number, shared: boolean}} Cell */
/** @typedef {{id: string, text: string, diff: ?string}} Release */
/**
 * @typedef {{id: string, kind: string, files: string, authors: string[], scope: string, reason: string, state: string,
 *   standing: string, waits: ?string, may_veto: boolean, diff: ?string, evidence: string[], outcomes: string[], comments: string[]}} Adaptation
 */
/**
 * @typedef {{title: string, goal: string, role: string, charts: Chart[], tables: Table[], matrix: Cell[],
 *   adaptations: Adaptation[], more: number, conflicts: string[], releases: Release[]}} Page
 */
/** @typedef {Node | string | false | null} Child */

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#888888", "#8c6bb1", "#a6761d", "#66a61e"];
const MOST = { rows: 200, teams: 30 };
/** @type {?Page} */
let page = JSON.parse(document.getElementById("data")?.textContent ?? "null");
const isLive = page === null;
const chosen = { author: "", id: "" };

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => Element} */
const make = (tag, attributes, ...children) => {
  const isDrawn = ["svg", "line", "polyline", "text"].includes(tag);
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  children.forEach((child) => child && element.append(child));
  return element;
};

/** @type {(label: string, attributes: Record<string, string>, action: () => void) => Element} */
const button = (label, attributes, action) => {
  const element = make("button", attributes, label);
  element.addEventListener("click", action);
  return element;
};

/** @type {(title: string, id: string, ...children: Child[]) => Element} */
const section = (title, id, ...children) => make("section", id ? { id } : {}, make("h2", {}, title), ...children);

/** @type {(text: string) => Element} */
const faint = (text) => make("p", { class: "faint" }, text);

/** @type {(head: string[], rows: Child[][]) => Element} */
const table = (head, rows) => {
  const lines = rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, cell))));
  return make("div", { class: "scroll" }, make("table", {}, make("tr", {}, ...head.map((name) => make("th", {}, name))), ...lines));
};

/** @type {(chart: Chart) => Element} */
const chart = ({ title, x, series }) => {
  const lines = series.slice(0, MOST.teams);
  if (lines.length === 0) return section(title, "", faint("Nothing has been adopted yet."));
  const [xs, ys] = [0, 1].map((axis) => lines.flatMap((line) => line.points.map((point) => point[axis])));
  const [left, right] = [Math.min(...xs), Math.max(Math.min(...xs) + 1, ...xs)];
  const [low, high] = [Math.floor(Math.min(...ys) * 10), Math.max(Math.floor(Math.min(...ys) * 10) + 1, Math.ceil(Math.max(...ys) * 10))];
  const across = (/** @type {number} */ value) => 48 + ((value - left) / (right - left)) * 456;
  const up = (/** @type {number} */ value) => 216 - ((value * 10 - low) / (high - low)) * 204;
  const svg = make("svg", { viewBox: "0 0 520 260", role: "img", "aria-label": title });
  for (let tenth = low; tenth <= high; tenth += Math.ceil((high - low) / 8)) {
    svg.append(make("line", { x1: 48, x2: 504, y1: up(tenth / 10), y2: up(tenth / 10), stroke: "var(--line)" }));
    svg.append(make("text", { x: 42, y: up(tenth / 10) + 4, "text-anchor": "end" }, `${tenth * 10}%`));
  }
  for (let at = left; at <= right; at += Math.ceil((right - left) / 10)) {
    svg.append(make("text", { x: across(at), y: 236, "text-anchor": "middle" }, String(at)));
  }
  svg.append(make("text", { x: 276, y: 256, "text-anchor": "middle" }, x));
  const legend = lines.map(({ name, points }, at) => {
    const stroke = COLOURS[at % COLOURS.length];
    svg.insertBefore(make("polyline", { points: points.map(([a, b]) => `${across(a)},${up(b)}`).join(" "), fill: "none", stroke, "stroke-width": 2.5 }), svg.querySelector("polyline"));
    return make("span", { style: `border-color: ${stroke}` }, `${name} ${((points.at(-1)?.[1] ?? 0) * 100).toFixed(1)}%`);
  });
  return section(title, "", svg, make("p", { class: "legend" }, ...legend));
};

/** @type {(cells: Cell[]) => Element} */
const matrix = (cells) => {
  const title = "Whose adaptations helped whom";
  if (cells.length === 0) return section(title, "matrix", faint("Nothing has been tried yet."));
  const teams = [...new Set(cells.flatMap((cell) => [cell.author, cell.team]))].sort((a, b) => a.localeCompare(b, "en", { numeric: true })).slice(0, MOST.teams);
  const largest = Math.max(1, ...cells.map((cell) => Math.abs(cell.change * 100)));
  /** @type {(author: string, team: string) => Child} */
  const entry = (author, team) => {
    const cell = cells.find((cell) => cell.author === author && cell.team === team);
    if (!cell) return null;
    const net = Math.round(cell.change * 100);
    const style = `background: color-mix(in srgb, var(${net < 0 ? "--bad" : "--good"}) ${Math.sqrt(Math.abs(net) / largest) * 50}%, transparent)`;
    const attributes = { style, title: `The adaptations of ${author} change the score of ${team} by ${net} points`, "aria-pressed": String(chosen.author === author) };
    return button(`${net > 0 ? "+" : ""}${net}${cell.shared ? "*" : ""}`, attributes, () => choose({ author, id: "" }, "list"));
  };
  const rows = teams.map((author) => make("tr", {}, make("th", {}, author), ...teams.map((team) => make("td", {}, entry(author, team)))));
  const head = make("tr", {}, make("th", {}), ...teams.map((team) => make("th", {}, team)));
  const help = "Points of score on hidden tasks, for all that was offered. Rows are authors; pick a cell to list its adaptations. * marks an equal share of a joint effect.";
  return section(title, "matrix", make("div", { class: "scroll" }, make("table", {}, head, ...rows)), faint(help));
};

/** @type {(text: string) => Element} */
const diff = (text) => {
  const kind = (/** @type {string} */ line) => (/^(\+\+\+|---|@@) /.test(line) ? "faint" : line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "");
  return make("pre", {}, ...text.trimEnd().split("\n").map((line) => make("span", { class: kind(line) }, line || " ")));
};

/** @type {(id: string, mayApprove: boolean) => Child} */
const decisions = (id, mayApprove) =>
  isLive && make("p", {}, mayApprove && button("Approve", { class: "approve" }, () => decide("approve", id)), button("Veto", {}, () => decide("veto", id)));

/** @type {(item: Adaptation | undefined, role: string) => Element} */
const detail = (item, role) => {
  if (!item) return section("Adaptation", "detail", faint("Pick one from the list."));
  /** @type {(title: string, lines: string[]) => Child} */
  const list = (title, lines) => lines.length > 0 && make("div", {}, make("h3", {}, title), make("ul", {}, ...lines.map((line) => make("li", {}, line))));
  return section(
    `${item.id.slice(0, 10)}: ${item.kind} in ${item.files}`,
    "detail",
    make("p", {}, item.reason),
    faint(`By ${item.authors.join(", ")}; scope: ${item.scope}`),
    make("p", {}, `It is ${item.standing}.`),
    item.waits && make("p", {}, `It waits for you: ${item.waits}.`),
    item.diff ? diff(item.diff) : faint("Its edits are not kept here."),
    role === "node" && item.may_veto && decisions(item.id, item.waits !== null),
    list("Outcome", item.outcomes),
    list("Evidence", item.evidence),
    list("Comments", item.comments),
  );
};

/** @type {(page: Page) => Element} */
const adaptations = ({ adaptations, more }) => {
  const items = adaptations.filter((item) => !chosen.author || item.authors.includes(chosen.author));
  items.sort((a, b) => Number(b.waits !== null) - Number(a.waits !== null));
  const open = (/** @type {Adaptation} */ { id }) => button(id.slice(0, 10), { "aria-pressed": String(chosen.id === id) }, () => choose({ id }, "detail"));
  const hidden = Math.max(0, items.length - MOST.rows) + more;
  return section(
    chosen.author ? `Adaptations by ${chosen.author}` : "Adaptations",
    "list",
    table(["Id", "State", "Files", "By"], items.slice(0, MOST.rows).map((item) => [open(item), item.state, item.files, item.authors.join(", ")])),
    hidden > 0 && faint(`${hidden} more are not listed.`),
    chosen.author && make("p", {}, button("Show all authors", {}, () => choose({ author: "" }, "list"))),
  );
};

function draw() {
  if (!page) return;
  const scrolled = [...document.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  document.title = `evolvenet: ${page.title}`;
  document.querySelector("main")?.replaceChildren(
    make("header", {}, make("h1", {}, page.title), faint(page.goal)),
    ...page.releases.map(({ id, text, diff: changes }) => make("section", { class: "wide" }, make("h2", {}, text), changes && diff(changes), decisions(id, true))),
    ...page.charts.map(chart),
    page.charts.length > 1 ? make("div", { class: "wide" }, matrix(page.matrix)) : matrix(page.matrix),
    adaptations(page),
    detail(page.adaptations.find((item) => item.id === chosen.id), page.role),
    ...page.tables.filter(({ rows }) => rows.length > 0).map(({ title, head, rows }) => section(title, "", table(head, rows.map((row) => row.map(String))))),
    section("Conflicts", "", page.conflicts.length > 0 ? make("ul", { class: "scroll" }, ...page.conflicts.map((line) => make("li", {}, line))) : faint("None.")),
  );
  document.querySelectorAll(".scroll").forEach((box, at) => box.scrollTo(scrolled[at]?.[0] ?? 0, scrolled[at]?.[1] ?? 0));
}

/** @type {(choice: Partial<typeof chosen>, show: string) => void} */
const choose = (choice, show) => {
  Object.assign(chosen, choice);
  draw();
  document.getElementById(show)?.scrollIntoView({ block: "nearest" });
};

/** @type {(text: string) => void} */
const say = (text) => document.getElementById("message")?.replaceChildren(...(text ? [text] : []));

/** @type {(method: string, path: string) => Promise<string>} */
const call = async (method, path) => {
  const response = await fetch(path, { method, headers: { Authorization: `Bearer ${location.hash.slice(1)}` } });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
};

let shown = "";
async function refresh() {
  const text = await call("GET", "/api/page");
  if (text !== shown) {
    [shown, page] = [text, JSON.parse(text)];
    draw();
  }
}

/** @type {(decision: string, id: string) => void} */
const decide = (decision, id) => {
  call("POST", `/api/${decision}/${id}`).then(say).then(refresh).catch((error) => say(error.message));
};

const poll = () => refresh().catch((error) => say(error.message)).finally(() => setTimeout(poll, 4000));
if (isLive) poll();
else draw();
