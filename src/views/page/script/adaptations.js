// The list of adaptations, and all that is known of one proposal.

import { intervals } from "./charts.js";
import { decisions } from "./decisions.js";
import { bullets, button, card, count, diff, faint, make, menu, short, sorted, table } from "./elements.js";
import { NO_FILTER, choose, chosen, heldBy, picked } from "./state.js";

const ROWS = 20;
/** Of a proposal's parts that need no approval, only this many are shown whole. */
const PARTS_SHOWN = 3;

/** @type {(scope: string) => string} */
const scopeInWords = (scope) => ({ global: "all tasks", nowhere: "no task" })[scope] ?? scope.replace(/^team (not )?in \{([^}]*)\}$/, (_, not, teams) => (not ? `all but ${teams}` : teams));

/**
 * How rounds have changed who gets it.
 * @type {(item: Adaptation) => string[]}
 */
const rescopings = ({ fates }) => [...new Set(fates)].filter((fate) => fate === "narrowed" || fate === "widened");

/** @type {(item: Adaptation) => Element} */
const link = ({ id }) => button(short(id), `open ${id}`, { class: "id", "aria-pressed": String(chosen.id === id) }, () => choose({ id }, "detail"));

/** @type {(item: Adaptation, title: string) => Element} */
export const dossier = (item, title) => {
  const note = (/** @type {number} */ among) => (among > 1 ? `with ${count(among - 1, "other adaptation")}` : "");
  return make(
    "article",
    { "data-id": item.id },
    make("h4", {}, title),
    faint(`${item.authors.length > 0 ? `By ${item.authors.join(", ")}. ` : ""}${item.reason}`),
    make("p", { class: "standing" }, `It is ${item.standing}.`),
    item.waits !== null && item.state !== "waiting" && make("p", {}, `It waits for your approval to be sent: ${item.waits}.`),
    diff(item.diff),
    item.effects.length > 0 && make("h4", {}, "Change in each team's score, in points, with its 95% interval. The upright line is no change."),
    item.effects.length > 0 && intervals(item.effects.map((effect) => ({ ...effect, note: note(effect.among) }))),
    bullets("Who has it, and why", item.teams),
    bullets("Evidence", item.evidence),
    bullets("History", item.outcomes),
    bullets("Comments", item.comments),
  );
};

/**
 * An adaptation with the other parts of its proposal, and one set of buttons for them all.
 * @type {(page: Page, item: Adaptation, key: string) => Child[]}
 */
export const proposal = (page, item, key) => {
  const parts = [item, ...page.adaptations.filter((part) => part.proposal === item.proposal && part !== item)];
  const isWhole = (/** @type {Adaptation} */ part) => part.waits !== null || parts.indexOf(part) < PARTS_SHOWN;
  const having = (/** @type {(part: Adaptation) => boolean} */ test) => parts.filter(test).map((part) => part.id);
  const ids = { approve: having((part) => part.waits !== null), veto: having((part) => part.may_veto), undo: having((part) => part.may_undo) };
  const rest = parts.filter((part) => !isWhole(part));
  const subject = ids.veto.length > 1 ? `all ${ids.veto.length} parts of this proposal` : `adaptation ${short(ids.veto[0] ?? "")}`;
  return [
    parts.length > 1 && make("p", {}, `This proposal has ${parts.length} parts.${page.role === "node" ? " They are decided together." : ""}`),
    ...parts.filter(isWhole).map((part) => dossier(part, `${short(part.id)}: ${part.kind} in ${part.files}`)),
    rest.length > 0 && make("p", {}, "Its other parts: ", ...rest.map(link)),
    page.role === "node" && decisions(key, ids, `Veto ${subject}? This team then goes without it. You can undo the veto.`),
    page.role === "aggregator" && item.state === "in use" && faint(`\`evolvenet revert ${short(item.id)}\` takes it out for every team.`),
  ];
};

/** @type {(page: Page) => Element} */
export const detail = (page) => {
  const item = page.adaptations.find(({ id }) => id === chosen.id);
  return card("Details", "detail", ...(item ? proposal(page, item, "detail") : [faint("Pick an id in the list to see its edits, its effect on each team, and who has it.")]));
};

/** @type {(page: Page) => Adaptation[]} */
const matching = (page) => {
  const { cell, team, state, scope } = chosen;
  const [inCell, ofTeam] = [cell?.team ?? "", team].map((name) => heldBy(picked(page), name));
  const words = chosen.search.toLowerCase().split(/\s+/).filter(Boolean);
  const hasWords = (/** @type {Adaptation} */ item) => {
    const text = [item.id, item.kind, item.files, item.reason, item.scope, item.standing, ...item.fates, item.diff, ...item.authors].join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return page.adaptations.filter(
    (item, at) =>
      (!cell || (inCell.has(at) && item.authors.includes(cell.author))) &&
      (!team || ofTeam.has(at) || item.authors.includes(team)) &&
      (!state || item.state === state || rescopings(item).includes(state)) &&
      (!scope || item.scope === scope) &&
      (words.length === 0 || hasWords(item)),
  );
};

/** @type {(page: Page) => Element} */
const rows = (page) => {
  const items = matching(page);
  const first = chosen.first < items.length ? chosen.first : 0;
  const listed = items.slice(first, first + ROWS);
  const state = (/** @type {Adaptation} */ item) => item.state + (rescopings(item).length > 0 ? ` (${rescopings(item).join(", then ")})` : "");
  /** @type {(label: string, to: number) => Element} */
  const turn = (label, to) => {
    const isThere = to >= 0 && to < items.length;
    return button(label, label, { "aria-disabled": String(!isThere) }, () => isThere && choose({ first: to }));
  };
  const place = items.length > 0 ? `${first + 1} to ${first + listed.length} of ${items.length}` : page.adaptations.length > 0 ? "No adaptation matches." : "Nothing has been proposed yet.";
  return make(
    "div",
    { id: "rows" },
    listed.length > 0 && table(["Id", "State now", "Files", "By", "For"], listed.map((item) => [link(item), state(item), item.files, item.authors.join(", "), scopeInWords(item.scope)])),
    make("p", {}, items.length > ROWS && turn("Previous", first - ROWS), items.length > ROWS && turn("Next", first + ROWS), make("span", { role: "status" }, place)),
    page.more > 0 && faint(`${page.more} older adaptations are not on this page; \`evolvenet show ID\` has them.`),
  );
};

/** @type {(page: Page) => Element} */
export const list = (page) => {
  const all = page.adaptations;
  const search = /** @type {HTMLInputElement} */ (make("input", { type: "search", "data-key": "search", value: chosen.search, placeholder: "id, file, reason or edited text" }));
  search.addEventListener("input", () => {
    Object.assign(chosen, { search: search.value, first: 0 });
    document.getElementById("rows")?.replaceWith(rows(page));
  });
  /** @type {(label: string, key: "state" | "team" | "scope", values: string[], name?: (value: string) => string) => Element} */
  const filter = (label, key, values, name = (value) => value) => {
    const options = sorted([...values, chosen[key]].filter(Boolean)).map((value) => /** @type {[string, string]} */ ([value, name(value)]));
    return menu(label, [["", "any"], ...options], chosen[key], (value) => choose({ [key]: value, first: 0 }));
  };
  const states = all.flatMap((item) => [item.state, ...rescopings(item)]);
  const { cell } = chosen;
  return card(
    cell ? `Adaptations by ${cell.author} that ${cell.team} has in version ${picked(page).version}` : "All adaptations",
    "list",
    make(
      "div",
      { class: "filters" },
      make("label", {}, "Search", search),
      filter("State", "state", states),
      filter("Team", "team", picked(page).gains.map((gain) => gain.team)),
      filter("Scope", "scope", all.map((item) => item.scope), scopeInWords),
      button("Clear", "clear", {}, () => choose(NO_FILTER)),
    ),
    chosen.team && faint(`These were written by ${chosen.team}, or it has them in version ${picked(page).version}.`),
    rows(page),
  );
};

/**
 * What the picked version has that the one before it did not, and the reverse.
 * @type {(page: Page) => Child}
 */
export const news = (page) => {
  const now = picked(page);
  const before = page.snapshots[page.snapshots.indexOf(now) - 1];
  if (!before) return false;
  const [has, had] = [now, before].map((snapshot) => heldBy(snapshot, ""));
  /** @type {(verb: string, these: Set<number>, not: Set<number>) => Child} */
  const line = (verb, these, not) => {
    const items = [...these].filter((at) => !not.has(at)).map((at) => page.adaptations[at]);
    return items.length > 0 && make("p", {}, `${verb} ${count(items.length, "adaptation")}: `, ...items.slice(0, ROWS).map(link), items.length > ROWS && " and more");
  };
  const lines = [line("It adds", has, had), line("It takes out", had, has)];
  const same = !lines.some(Boolean) && make("p", {}, "It has the same adaptations. Its base, or who gets them, may differ.");
  return make("div", { class: "wide" }, card(`Version ${now.version} against version ${before.version}`, "news", ...lines, same));
};
