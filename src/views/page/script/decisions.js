// Talks to `evolvenet dashboard`: fetches the page's data, and sends approvals and vetoes.

import { button, make } from "./elements.js";
import { isLive, shown } from "./state.js";

const BANNER_MS = 10000;
/** After a decision the buttons move, so for this long a click may not be meant for the one that it hits. */
const SETTLE_MS = 600;
let [banner, lastData, isDeciding] = [0, "", false];

/** @type {(text: string) => void} */
const say = (text) => {
  const element = document.getElementById("message");
  element?.replaceChildren(text);
  clearTimeout(banner);
  banner = setTimeout(() => element?.replaceChildren(), BANNER_MS);
};

/** @type {(method: string, path: string) => Promise<string>} */
const call = async (method, path) => {
  const response = await fetch(path, { method, headers: { Authorization: `Bearer ${location.hash.slice(1)}` } }).catch(() => {
    throw new Error("`evolvenet dashboard` does not answer. Start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
};

export async function refresh() {
  const trouble = document.getElementById("trouble");
  try {
    const text = await call("GET", "/api/page");
    trouble?.replaceChildren();
    if (text === lastData) return;
    [lastData, shown.page] = [text, JSON.parse(text)];
    shown.draw();
  } catch (error) {
    trouble?.replaceChildren(`${shown.page ? "This page may be out of date. " : ""}${/** @type {Error} */ (error).message}`);
  }
}

/** @type {(busy: boolean) => void} */
const setDeciding = (busy) => {
  isDeciding = busy;
  document.querySelectorAll(".decisions button").forEach((one) => one.setAttribute("aria-disabled", String(busy)));
};

/** @type {(decision: string, ids: string[]) => Promise<void>} */
const decide = async (decision, ids) => {
  setDeciding(true);
  const answer = await call("POST", `/api/${decision}/${ids.map((id) => id.slice(0, 24)).join(",")}`).catch((error) => error.message);
  await refresh();
  say(answer);
  setTimeout(() => setDeciding(false), SETTLE_MS);
};

/**
 * The second click of a double click decides nothing.
 * @type {(action: () => void) => (event: MouseEvent) => void}
 */
const deliberate = (action) => (event) => {
  if (event.detail <= 1 && !isDeciding) action();
};

/** @type {(question: string, action: () => void) => void} */
const confirmVeto = (question, action) => {
  const dialog = /** @type {HTMLDialogElement} */ (make("dialog", { "aria-label": "Confirm the veto" }, make("p", {}, question)));
  const agree = () => {
    dialog.close();
    action();
  };
  dialog.append(button("Cancel", "", { autofocus: "" }, deliberate(() => dialog.close())), button("Yes, veto", "", { class: "veto" }, deliberate(agree)));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
};

/**
 * The buttons that apply, each for all of its ids. `question` is asked before a veto.
 * @type {(key: string, ids: {approve: string[], veto: string[], undo: string[]}, question: string) => Child}
 */
export const decisions = (key, { approve, veto, undo }, question) => {
  /** @type {(label: string, name: string, action: () => void) => Element} */
  const control = (label, name, action) => button(label, `${name} ${key}`, { class: name, "aria-disabled": String(isDeciding) }, deliberate(action));
  return isLive && make(
    "p",
    { class: "decisions" },
    approve.length > 0 && control("Approve", "approve", () => decide("approve", approve)),
    veto.length > 0 && control("Veto", "refuse", () => confirmVeto(question, () => decide("veto", veto))),
    undo.length > 0 && control("Undo veto", "undo", () => decide("undo", undo)),
  );
};
