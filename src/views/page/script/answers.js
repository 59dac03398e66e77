// The page's five sections, each of which answers one question.

import { detail, dossier, list, news, proposal } from "./adaptations.js";
import { MOST_TEAMS, intervals, lineChart, points } from "./charts.js";
import { decisions } from "./decisions.js";
import { bullets, button, card, count, diff, faint, make, sorted, table } from "./elements.js";
import { NO_FILTER, choose, chosen, heldBy, picked } from "./state.js";

/** @type {(question: string, id: string, ...children: Child[]) => Element} */
const section = (question, id, ...children) => make("section", { id, tabindex: -1, "data-key": id }, make("h2", {}, question), ...children);

/** @type {(page: Page, question: Table["question"]) => Element[]} */
const tables = (page, question) =>
  page.tables.filter((one) => one.question === question && one.rows.length > 0).map(({ title, head, rows }) => card(title, "", table(head, rows.map((row) => row.map(String)))));

/** @type {(snapshot: Snapshot) => Child[]} */
const teamGains = ({ gains }) => {
  const note = (/** @type {Snapshot["gains"][number]} */ { adaptations, unmeasured, partial }) =>
    count(adaptations, "adaptation") + (unmeasured > 0 ? `, ${unmeasured} not measured here` : "") + (partial > 0 ? `, ${partial} for some tasks only` : "");
  return [
    intervals(gains.map((gain) => ({ ...gain, note: note(gain) }))),
    faint(
      "Points of score (of 100) on each team's hidden tasks, against the base with no adaptation, with the 95% interval; the upright line is no change. It is the sum of the effects " +
        "that trials measured. The same tasks chose the adaptations, so it can be too high; where they fix the same tasks, it can be too low." +
        (gains.some((gain) => gain.partial > 0) ? " An adaptation for some tasks only was measured on those, so the gain over all tasks can be smaller." : ""),
    ),
  ];
};

/** @type {(page: Page) => Element} */
const better = (page) => {
  const snapshot = picked(page);
  const upToPicked = (/** @type {Chart} */ chart) =>
    chart.x === "version" ? { ...chart, series: chart.series.map((line) => ({ ...line, points: line.points.filter(([at]) => at <= snapshot.version) })) } : chart;
  const verdict = snapshot.verdict && make("p", { class: "verdict" }, `The run that ended with this version was checked on tasks that took no part in it. Verdict: ${snapshot.verdict}.`);
  const isRebased = page.snapshots.some((one) => one.version < snapshot.version && one.base && snapshot.base && one.base !== snapshot.base);
  const rebased = isRebased && faint("The base has changed since an earlier version. What went into it, as by a merge in Git, is still in the harness but no longer counts here.");
  const signed = heldBy(snapshot, "");
  const own = page.role === "node" && snapshot.stage === "current" ? page.adaptations.filter((item, at) => item.state === "in use" && !signed.has(at)).length : 0;
  const unreleased = own > 0 && faint(`This team also uses ${count(own, "adaptation")} that the network has not released, which ${own === 1 ? "is" : "are"} not counted.`);
  const gains = card(`Estimated gain of version ${snapshot.version}`, "gains", verdict, ...teamGains(snapshot), rebased, unreleased);
  const charts = page.charts.map(upToPicked).map(lineChart);
  // A scenario has true held-out scores, which say more than the members' estimates.
  return section("Did it get better?", "better", ...(page.role ? [gains, ...charts] : [...charts, ...tables(page, "better"), gains]));
};

/** @type {(snapshot: Snapshot) => Element} */
const matrix = ({ version, matrix: cells }) => {
  const title = `What each team's adaptations do for each team, in version ${version}`;
  if (cells.length === 0) return card(title, "matrix", faint("No adaptation of this version has been measured."));
  const [authors, teams] = [cells.map((cell) => cell.author), cells.map((cell) => cell.team)].map(sorted);
  const largest = Math.max(0.01, ...cells.map((cell) => Math.abs(cell.change)));
  /** @type {(author: string, team: string) => Child} */
  const entry = (author, team) => {
    const cell = cells.find((one) => one.author === author && one.team === team);
    if (!cell) return null;
    const style = `background: color-mix(in srgb, var(${cell.change < 0 ? "--bad" : "--good"}) ${Math.sqrt(Math.abs(cell.change) / largest) * 50}%, transparent)`;
    const label = `The adaptations of ${author} change the score of ${team} by ${points(cell.change)} points`;
    const attributes = { style, title: label, "aria-label": label, "aria-pressed": String(chosen.cell?.author === author && chosen.cell.team === team) };
    return button(points(cell.change) + (cell.shared ? "*" : ""), `cell ${author} ${team}`, attributes, () => choose({ ...NO_FILTER, cell: { author, team } }, "list"));
  };
  const columns = teams.slice(0, MOST_TEAMS);
  const lines = authors.slice(0, MOST_TEAMS).map((author) => make("tr", {}, make("th", { scope: "row" }, `by ${author}`), ...columns.map((team) => make("td", {}, entry(author, team)))));
  const head = make("tr", {}, make("td", {}), ...columns.map((team) => make("th", { scope: "col" }, `for ${team}`)));
  const cut = Math.max(authors.length, teams.length) > MOST_TEAMS ? ` Only the first ${MOST_TEAMS} teams are shown.` : "";
  const help = `Points of score. Pick a cell to list its adaptations. An empty cell has none, or no measurement. * marks a share of an effect that was measured together with other adaptations.${cut}`;
  return card(title, "matrix", make("div", { class: "scroll" }, make("table", {}, head, ...lines)), faint(help));
};

/** @type {(page: Page) => Element} */
const who = (page) => {
  const snapshot = picked(page);
  /** @type {(verb: string, test: (gain: Estimate) => boolean) => string[]} */
  const named = (verb, test) => {
    const teams = snapshot.gains.filter(test).map((gain) => gain.team);
    return teams.length > 0 ? [`${verb}: ${teams.join(", ")}.`] : [];
  };
  const lines = [...named("Hurt", (gain) => gain.high < 0), ...named("Helped", (gain) => gain.low > 0), ...named("Not shown to be helped or hurt", (gain) => gain.low <= 0 && gain.high >= 0)];
  const conflicts = page.conflicts.length > 0 && card("Adaptations that changed the same text", "", make("div", { class: "scroll" }, bullets("", page.conflicts)));
  return section("Who is helped or hurt?", "who", make("p", { class: "wide" }, lines.join(" ")), make("div", { class: "wide" }, matrix(snapshot)), conflicts);
};

/** @type {(page: Page, decision: Decision) => Element} */
const release = (page, { id, text, ruling, diff: edits, version, changes }) => {
  const snapshot = page.snapshots.find((one) => one.stage === "waiting" && one.version === version);
  const parts = changes.map((change) => {
    const item = page.adaptations.find((one) => one.id === change.id);
    return item ? dossier(item, change.text) : make("p", {}, change.text);
  });
  const ids = { approve: ruling === "open" ? [id] : [], veto: ruling === "vetoed" ? [] : [id], undo: ruling === "vetoed" ? [id] : [] };
  const question =
    version === null
      ? "Veto this base? This team then installs no newer version until the network has another base. You can undo the veto."
      : `Veto version ${version}? No team then gets it. You can undo the veto until the next version or release.`;
  const title = version === null ? `A new base${ruling === "vetoed" ? ", which you vetoed" : " waits"}` : text;
  const gains = snapshot ? [make("h4", {}, "Each team's gain with it"), ...teamGains(snapshot)] : [];
  return card(title, "", version === null && make("p", {}, text), edits && diff(edits), ...gains, ...parts, decisions(id, ids, question));
};

/**
 * One part of each proposal that waits.
 * @type {(page: Page) => Adaptation[]}
 */
export const waitingProposals = (page) => page.adaptations.filter((item) => item.waits !== null).filter((item, at, all) => all.findIndex((one) => one.proposal === item.proposal) === at);

/** @type {(page: Page) => Element} */
const waits = (page) => {
  const cards = [...page.releases.map((one) => release(page, one)), ...waitingProposals(page).map((item) => card("A proposal waits", "", ...proposal(page, item, item.proposal)))];
  return section("What waits for you?", "waits", ...cards.map((one) => make("div", { class: "wide" }, one)), cards.length === 0 && make("p", { class: "wide" }, "Nothing."));
};

/** @type {(page: Page) => Child[]} */
export const answers = (page) => [
  better(page),
  section("What changed?", "changed", news(page), list(page), detail(page)),
  who(page),
  section("What did it cost?", "cost", ...tables(page, "cost")),
  page.role !== "" && waits(page),
];
