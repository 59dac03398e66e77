// Draws the page, and keeps a live one up to date.

import { answers, waitingProposals } from "./answers.js";
import { refresh } from "./decisions.js";
import { button, count, faint, make, menu } from "./elements.js";
import { choose, isLive, picked, shown } from "./state.js";

const POLL_MS = 4000;
const STAGES = { earlier: "", current: " (current)", waiting: " (not yet released)" };

/** @type {(page: Page) => Element} */
const header = (page) => {
  const versions = page.snapshots.map(({ version, stage }) => /** @type {[string, string]} */ ([String(version), version + STAGES[stage]])).reverse();
  const current = page.snapshots.find((one) => one.stage === "current")?.version;
  const open = page.releases.filter((one) => one.ruling === "open").length + waitingProposals(page).length;
  return make(
    "header",
    {},
    make("h1", {}, page.title),
    faint(page.goal),
    faint("An adaptation is one edit to the agent's harness: its instructions, skills, tools and hooks. A version is a base (the starting files) with adaptations. Adaptations are measured on each team's hidden tasks, which the program that proposes them never sees."),
    ...page.notices.map((notice) => make("p", { class: "notice" }, notice)),
    make(
      "div",
      { class: "filters" },
      menu("Version", versions, String(picked(page).version), (value) => choose({ version: Number(value) === current ? null : Number(value), cell: null, first: 0 })),
      open > 0 && button(`${count(open, "decision")} for you`, "jump", { class: "approve" }, () => choose({}, "waits")),
    ),
  );
};

shown.draw = () => {
  const { page } = shown;
  if (!page) return;
  const scrolled = [...document.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  // If the focused control is gone, the focus stays in its section.
  const focused = document.activeElement;
  const keys = [focused, focused?.closest("section")].map((element) => element?.getAttribute("data-key"));
  const caret = focused instanceof HTMLInputElement ? focused.selectionStart : null;
  document.title = `evolvenet: ${page.title}`;
  document.querySelector("main")?.replaceWith(make("main", {}, header(page), ...answers(page)));
  document.querySelectorAll(".scroll").forEach((box, at) => box.scrollTo(scrolled[at]?.[0] ?? 0, scrolled[at]?.[1] ?? 0));
  const again = keys.map((key) => key && document.querySelector(`[data-key="${CSS.escape(key)}"]`)).find(Boolean);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  if (again instanceof HTMLInputElement) again.setSelectionRange(caret, caret);
};

const poll = () => refresh().then(() => setTimeout(poll, POLL_MS));
if (isLive) poll();
else shown.draw();
