// Finds the lines of the program's own code that a call comes from. Both the client for tests and
// the preload use this file.
"use strict";
const { createHook, executionAsyncResource } = require("node:async_hooks");
const path = require("node:path");
const { fileURLToPath } = require("node:url");
const { runInThisContext } = require("node:vm");

// jest gives each file its own globals and its own copy of this module, and one must serve them all.
const real = runInThisContext("globalThis");
const { Error, process } = real;
const MOST = 3;
const DEPTH = 60;
/** A program that makes many promises has only so many stacks read at once, and each second. */
const [ALLOWANCE, PER_SECOND] = [20_000, 1000];
const FRAME = /^\s*at (?:async )?(?:(.+?) \()?(.+):(\d+):\d+\)?$/gm;
const ROOT = process.cwd() + path.sep;
const { uptime } = process;

/** @param {string | null | undefined} file */
const pathOf = (file) => (file?.startsWith("file:///") ? fileURLToPath(file) : (file ?? ""));

/** On Windows, runners spell a path with either slash and in either case. @param {string} file */
const plain = (file) => (path.sep === "/" ? file : path.normalize(file).toLowerCase());

/** @param {string} file */
const isOwn = (file) =>
  path.isAbsolute(file) &&
  !/[\\/]node_modules[\\/]/.test(file) &&
  !plain(file).startsWith(plain(__dirname));

/**
 * Gives an object whose `stack` is written, with any source maps applied, once it is read.
 * @param {Function} above The frames up to this function are left out.
 * @returns {{stack?: any}}
 */
function capture(above) {
  const [holder, limit] = [new real.Object(), Error.stackTraceLimit];
  Reflect.set(Error, "stackTraceLimit", DEPTH);
  Error.captureStackTrace(holder, above);
  Reflect.set(Error, "stackTraceLimit", limit);
  return holder;
}

/** @param {Function} above @returns {NodeJS.CallSite[]} */
function callSites(above) {
  const usual = Error.prepareStackTrace;
  Reflect.set(Error, "prepareStackTrace", (/** @type {Error} */ _, /** @type {any} */ all) => all);
  const sites = capture(above).stack;
  Reflect.set(Error, "prepareStackTrace", usual);
  return Array.isArray(sites) ? sites : [];
}

/** @param {NodeJS.CallSite} site */
const linksModules = (site) =>
  site.getFileName()?.startsWith("node:internal/modules/") &&
  /link$|DependencyGraph$/.test(`${site.getFunctionName()}`);

/** @param {{stack?: any} | undefined} holder */
function linesOf(holder) {
  return [...String(holder?.stack).matchAll(FRAME)]
    .map(([, name, file, line]) => ({ name, file: pathOf(file), line }))
    .filter(({ file }) => isOwn(file))
    .map(({ name, file, line }) => {
      const whole = path.normalize(file);
      const isInside = plain(whole).startsWith(plain(ROOT));
      const shown = isInside ? whole.slice(ROOT.length) : path.basename(whole);
      const within = name && !name.endsWith("<anonymous>") ? ` in ${name}` : "";
      return `${shown.replaceAll(path.sep, "/")}:${line}${within}`;
    });
}

/** Node makes many promises as it loads modules, and none of those leads to the program's code. */
const LOADER = {};
/** @type {WeakMap<object, {stack?: any}>} */
const origins = new WeakMap();
let [left, lookedAt] = [ALLOWANCE, uptime()];

/**
 * Many SDKs send from a promise or a timer that their caller does not await, so the stack ends in
 * the SDK. What a library starts therefore remembers the program's code that called the library.
 * @param {number} id @param {string} type @param {number} trigger @param {object} started
 */
function noteOrigin(id, type, trigger, started) {
  if (type !== "PROMISE" && type !== "Timeout") return;
  let origin = origins.get(executionAsyncResource());
  const now = uptime();
  [left, lookedAt] = [Math.min(ALLOWANCE, left + (now - lookedAt) * PER_SECOND), now];
  // A long stream must leave time for the next call, so what has an origin gets only half.
  if (origin !== LOADER && left > (origin ? ALLOWANCE / 2 : 1)) {
    const sites = callSites(noteOrigin);
    const files = sites.map((site) => site.getFileName()?.replace(/^file:\/\//, "") ?? "");
    const own = files.filter((file) => path.isAbsolute(file)).map(isOwn);
    if (sites.some(linksModules)) origin = LOADER;
    else if (own.includes(true)) origin = own[0] ? undefined : capture(noteOrigin);
    left -= 1;
  }
  if (origin) origins.set(started, origin);
}

const hook = createHook({ init: noteOrigin });

/** Starts to note origins, or goes on with a new allowance. */
function followOrigins() {
  left = ALLOWANCE;
  hook.enable();
}

/** @returns {Record<string, string>} This header tells Tracer where a request is made. */
function codeHeader() {
  const stacks = [capture(codeHeader), origins.get(executionAsyncResource())];
  const lines = [...new Set(stacks.flatMap(linesOf))].slice(0, MOST);
  const told = lines.map((line) => encodeURIComponent(Buffer.from(line).toString()));
  return told.length ? { "x-tracer-code": told.join(",") } : {};
}

const own = { codeHeader, followOrigins };
/** @type {typeof own} */
const shared = (real[Symbol.for("tracer-client.frames")] ??= own);
module.exports = shared;
