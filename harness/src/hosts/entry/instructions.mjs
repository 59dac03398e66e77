// Adds this package's standing instructions to Pi's system prompt.
import { readdirSync, readFileSync } from "node:fs";

/** @typedef {{ systemPrompt: string }} Start */

/** @param {{ on(event: string, handler: (start: Start) => Start): void }} pi */
export default function (pi) {
  const folder = new URL("../instructions/", import.meta.url);
  const names = readdirSync(folder).sort();
  const text = names.map((name) => readFileSync(new URL(name, folder), "utf8")).join("");
  pi.on("before_agent_start", (start) => ({ systemPrompt: `${start.systemPrompt}\n\n${text}` }));
}
