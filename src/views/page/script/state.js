// The data, and what the reader has picked in it.

/** @type {?Page} */
const embedded = JSON.parse(document.getElementById("data")?.textContent ?? "null");
export const isLive = embedded === null;
export const shown = { page: embedded, draw: () => {} };

export const NO_FILTER = { search: "", state: "", team: "", scope: "", cell: /** @type {?{author: string, team: string}} */ (null), first: 0 };
/** Without a version, the page follows the current one. */
export const chosen = { version: /** @type {?number} */ (null), id: "", ...NO_FILTER };

/**
 * Draws the page with another choice, and takes the reader to the element `to`, if there is one.
 * @type {(choice: Partial<typeof chosen>, to?: string) => void}
 */
export const choose = (choice, to) => {
  Object.assign(chosen, choice);
  shown.draw();
  const target = to ? document.getElementById(to) : null;
  target?.focus({ preventScroll: true });
  target?.scrollIntoView({ block: "nearest" });
};

/** @type {(page: Page) => Snapshot} */
export const picked = ({ snapshots }) =>
  snapshots.find((one) => one.version === chosen.version) ?? snapshots.find((one) => one.stage === "current") ?? snapshots[0];

/**
 * The positions of the adaptations that a team has in a version, or with no team that any has.
 * @type {(snapshot: Snapshot, team: string) => Set<number>}
 */
export const heldBy = ({ held }, team) => new Set(held.filter((group) => (team ? group.teams.includes(team) : group.teams.length > 0)).flatMap((group) => group.adaptations));
