// Line charts and plots of intervals.

import { card, faint, make } from "./elements.js";

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#888888", "#8c6bb1", "#a6761d", "#66a61e"];
export const MOST_TEAMS = 30;

/**
 * A change in score, where a point is one hundredth.
 * @type {(score: number) => string}
 */
export const points = (score) => `${score < -0.0005 ? "-" : "+"}${Math.abs(score * 100).toFixed(1)}`;

/** @type {(chart: Chart) => Element} */
export const lineChart = ({ title, x, series }) => {
  const lines = series.slice(0, MOST_TEAMS);
  const [xs, ys] = [0, 1].map((axis) => lines.flatMap((line) => line.points.map((point) => point[axis])));
  if (new Set(xs).size < 2) return card(title, "", faint(`There is no earlier ${x} to compare with.`));
  const [left, right, low] = [Math.min(...xs), Math.max(...xs), Math.floor(Math.min(...ys) * 10)];
  const high = Math.max(low + 1, Math.ceil(Math.max(...ys) * 10));
  const across = (/** @type {number} */ value) => 48 + ((value - left) / (right - left)) * 456;
  const up = (/** @type {number} */ value) => 216 - ((value * 10 - low) / (high - low)) * 204;
  const svg = make("svg", { class: "lines", viewBox: "0 0 520 260", role: "img", "aria-label": title });
  for (let tenth = low; tenth <= high; tenth += Math.ceil((high - low) / 8)) {
    svg.append(make("line", { x1: 48, x2: 504, y1: up(tenth / 10), y2: up(tenth / 10), stroke: "var(--line)" }));
    svg.append(make("text", { x: 42, y: up(tenth / 10) + 4, "text-anchor": "end" }, String(tenth * 10)));
  }
  for (let at = left; at <= right; at += Math.ceil((right - left) / 10)) {
    svg.append(make("text", { x: across(at), y: 236, "text-anchor": "middle" }, String(at)));
  }
  svg.append(make("text", { x: 276, y: 256, "text-anchor": "middle" }, x));
  /** @type {Map<string, {drawn: number, all: number}>} */
  const stretches = new Map();
  const parts = lines.map((line) => line.points.slice(1).map((to, at) => [line.points[at], to].map(([a, b]) => `${across(a).toFixed(0)},${up(b).toFixed(0)}`).join(" ")));
  parts.flat().forEach((part) => stretches.set(part, { drawn: 0, all: (stretches.get(part)?.all ?? 0) + 1 }));
  const legend = lines.map((line, at) => {
    const stroke = COLOURS[at % COLOURS.length];
    for (const part of parts[at]) {
      // Lines that share a stretch take turns along it, so that none hides another.
      const stretch = stretches.get(part) ?? { drawn: 0, all: 1 };
      const dashes = { "stroke-dasharray": `6 ${6 * (stretch.all - 1)}`, "stroke-dashoffset": -6 * stretch.drawn++ };
      svg.append(make("polyline", { points: part, stroke, "stroke-width": 3, ...dashes }));
    }
    return make("span", { style: `border-color: ${stroke}` }, `${line.name} ${((line.points.at(-1)?.[1] ?? 0) * 100).toFixed(1)}`);
  });
  const cut = series.length > lines.length && faint(`These are the first ${lines.length} of ${series.length}.`);
  return card(title, "", svg, make("p", { class: "legend" }, ...legend), cut);
};

/**
 * One row for each team: a dot at the estimate, and a bar over its 95% interval. A row without pairs has only its note.
 * @type {(rows: (Estimate & {team: string, note: string})[]) => Element}
 */
export const intervals = (rows) => {
  const [low, high] = [Math.min(-0.01, ...rows.map((row) => row.low)), Math.max(0.01, ...rows.map((row) => row.high))];
  const at = (/** @type {number} */ score) => `${3 + ((score - low) / (high - low)) * 94}%`;
  const line = (/** @type {(typeof rows)[number]} */ row) => {
    const colour = row.low > 0 ? "var(--good)" : row.high < 0 ? "var(--bad)" : "var(--faint)";
    const marks = row.pairs > 0 ? [
      make("line", { x1: at(row.low), x2: at(row.high), y1: "50%", y2: "50%", stroke: colour, "stroke-width": 3 }),
      make("circle", { cx: at(row.mean), cy: "50%", r: 5, fill: colour }),
    ] : [];
    const plot = make("svg", { "aria-hidden": "true" }, make("line", { x1: at(0), x2: at(0), y1: 0, y2: "100%", stroke: "var(--faint)" }), ...marks);
    const figure = row.pairs > 0 && make("span", { class: "figure" }, `${points(row.mean)} (${points(row.low)} to ${points(row.high)})`);
    return make("tr", {}, make("th", { scope: "row" }, row.team), make("td", { class: "plot" }, plot), make("td", {}, figure, faint(row.note)));
  };
  return make("div", { class: "scroll" }, make("table", { class: "intervals" }, ...rows.map(line)));
};
