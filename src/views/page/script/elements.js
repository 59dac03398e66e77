// Builds elements. All text from the data goes in as text nodes, and never as markup.

const DRAWN = new Set(["svg", "line", "polyline", "circle", "text"]);

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => Element} */
export const make = (tag, attributes, ...children) => {
  const element = DRAWN.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  children.forEach((child) => child && element.append(child));
  return element;
};

/**
 * `data-key` finds a control again after the page is drawn anew, so that it keeps the focus.
 * @type {(label: string, key: string, attributes: Record<string, string>, action: (event: MouseEvent) => void) => Element}
 */
export const button = (label, key, attributes, action) => {
  const element = make("button", { type: "button", "data-key": key, ...attributes }, label);
  element.addEventListener("click", (event) => action(/** @type {MouseEvent} */ (event)));
  return element;
};

/** @type {(label: string, options: [value: string, text: string][], value: string, action: (value: string) => void) => Element} */
export const menu = (label, options, value, action) => {
  const choices = options.map(([option, text]) => make("option", { value: option }, text));
  const element = /** @type {HTMLSelectElement} */ (make("select", { "data-key": label, "aria-label": label }, ...choices));
  element.value = value;
  element.addEventListener("change", () => action(element.value));
  return make("label", {}, label, element);
};

/** @type {(title: string, id: string, ...children: Child[]) => Element} */
export const card = (title, id, ...children) => make("div", { class: "card", ...(id && { id, tabindex: -1, "data-key": id }) }, make("h3", {}, title), ...children);

/** @type {(text: string) => Element} */
export const faint = (text) => make("p", { class: "faint" }, text);

/** @type {(title: string, lines: string[]) => Child} */
export const bullets = (title, lines) => lines.length > 0 && make("div", {}, title && make("h4", {}, title), make("ul", {}, ...lines.map((line) => make("li", {}, line))));

/** @type {(head: string[], rows: Child[][]) => Element} */
export const table = (head, rows) => {
  const lines = rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, cell))));
  return make("div", { class: "scroll" }, make("table", {}, make("tr", {}, ...head.map((name) => make("th", { scope: "col" }, name))), ...lines));
};

/** @type {(text: string | null) => Element} */
export const diff = (text) => {
  if (!text) return faint("Its edits are not kept here.");
  const kind = (/** @type {string} */ line) => (/^(\+\+\+|---|@@) /.test(line) ? "faint" : line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "");
  return make("pre", {}, ...text.trimEnd().split("\n").map((line) => make("span", { class: kind(line) }, line || " ")));
};

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(id: string) => string} */
export const short = (id) => id.slice(0, 10);

/** @type {(names: Iterable<string>) => string[]} */
export const sorted = (names) => [...new Set(names)].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
