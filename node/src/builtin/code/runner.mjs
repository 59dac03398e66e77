// Calls one function of a promptfoo file, or promptfoo itself, and writes how it ended to result.json.

import { existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const { PATH = "", EVOLVENET_PROJECT = "", EVOLVENET_RESULTS = "" } = process.env;

/** @typedef {{inline?: string, file?: {path: string, function: string | null}}} Source */

/** @param {string} code @param {string} name */
function inlineFunction(code, name) {
  const make = (/** @type {string} */ body) => new Function(name, "context", "process", body);
  if (code.includes("\n")) return make(code);
  try {
    return make(`return ${code}`);
  } catch {
    // One line of several statements has the value of its last.
    make(code);
    return make(/\breturn\b/.test(code) ? code : `return eval(${JSON.stringify(code)})`);
  }
}

/** @param {Source} source @param {string} name */
async function functionOf({ inline, file }, name) {
  if (!file) return inlineFunction(inline ?? "", name);
  const module = await import(pathToFileURL(file.path).href);
  const path = file.function?.split(".") ?? [];
  const places = [module, module.default, module.default?.default];
  const found = places.map((place) => path.reduce((outer, key) => outer?.[key], place));
  const callable = found.find((one) => typeof one === "function");
  if (!callable) throw new Error(`${file.path} exports no function ${file.function ?? "by default"}`);
  return callable;
}

/** The package whose command is in the project or on the PATH. */
function promptfoo() {
  const folders = [join(EVOLVENET_PROJECT, "node_modules/.bin"), ...PATH.split(delimiter)];
  const command = folders.map((folder) => join(folder, "promptfoo")).find(existsSync);
  if (!command) throw new Error("promptfoo is not installed");
  const require = createRequire(realpathSync(command));
  const main = require.resolve("promptfoo");
  const root = main.slice(0, main.lastIndexOf("/dist/"));
  return { version: JSON.parse(readFileSync(join(root, "package.json"), "utf8")).version, load: () => require(main) };
}

/** Node.js gives these a code, and the clients of services a class. @param {any} error @returns {boolean} */
function isOutage(error) {
  if (!error) return false;
  const isOfClient = /Connect|Timeout|RateLimit|API|HTTP|Authentication|Unavailable|Axios/.test(error.constructor?.name);
  const hasCode = /\bE(CONN\w+|NOTFOUND|TIMEDOUT|AI_AGAIN|\w+UNREACH|PIPE)\b|fetch failed/.test(`${error.code} ${error}`);
  return isOfClient || hasCode || (error.cause !== error && isOutage(error.cause));
}

/** @param {any} job */
async function report(job) {
  let outcome = "broken";
  try {
    if (job.promptfoo === null) return JSON.stringify({ value: promptfoo().version });
    if (job.promptfoo) {
      const { assertions, loadApiProvider } = promptfoo().load();
      // Some assertions read the tools from the provider. It is never called.
      const provider = await loadApiProvider("openai:chat:none", { options: { config: job.promptfoo.tools } });
      const { pass, score, reason, metadata } = await assertions.runAssertion({ ...job.promptfoo, provider });
      return JSON.stringify({ value: { pass, score, reason, metadata: { graderError: metadata?.graderError } } });
    }
    const callable = await functionOf(job.source, job.name);
    outcome = "thrown";
    const mainModule = { require: createRequire(join(process.cwd(), "inline.js")) };
    const value = await callable(job.value, job.context, Object.create(process, { mainModule: { value: mainModule } }));
    return JSON.stringify({ value: value ?? null });
  } catch (error) {
    const isOfTheCode = error instanceof ReferenceError || /Cannot find (module|package)/.test(`${error}`) || isOutage(error);
    return JSON.stringify({ [isOfTheCode ? "broken" : outcome]: `${error}` });
  }
}

writeFileSync(join(EVOLVENET_RESULTS, "result.json"), await report(JSON.parse(await text(process.stdin))));
// promptfoo leaves timers running.
process.exit(0);
