"use strict";
const { holdPlaceholders, placeholdersForImports } = require("./keys.js");
const { rootOf } = require("./paths.js");
const { routed } = require("./routes.js");
const { activeRunner } = require("./runners.js");
const { serverFor } = require("./server.js");
const { Session } = require("./session.js");

/** @typedef {import("./index").Options} Options */
/** @typedef {(recording: import("./index").Recording, ...args: unknown[]) => unknown} Body */

placeholdersForImports();

/** @param {[Body] | [Options, Body]} given */
function recorded(...given) {
  const [options, body] = given.length === 1 ? [{}, given[0]] : given;
  if (typeof body !== "function") {
    throw new TypeError("Write recorded(body) or recorded(options, body), where body is a function.");
  }
  // A failure is reported by the test itself, which asks for the server again.
  activeRunner().prepare((runner, file) => serverFor(runner, rootOf(file)).catch(() => {}));

  // It declares no parameter, or jest and node:test would wait for a `done` callback.
  /** @this {unknown} @param {unknown[]} args */
  async function wrapped(...args) {
    const test = activeRunner().current(args);
    const session = await Session.open(test, options);
    const release = holdPlaceholders(session.recording.env);
    try {
      await routed(session.route, () => body.call(this, session.recording, ...args));
    } catch (error) {
      throw withNote(error, await session.finish(false).catch((problem) => problem.message));
    } finally {
      release();
    }
    const failure = await session.finish(!test.hasFailed());
    if (failure) throw new Error(`Tracer: ${failure}`);
  }
  wrapped.toString = () => signatureForTheRunner(body);
  return wrapped;
}

/**
 * vitest finds the fixtures that a test wants in the text of its parameters.
 * @param {Body} body
 */
function signatureForTheRunner(body) {
  const ours = /^(?:async\s*)?(?:function[^(]*)?\(\s*(?:[\w$]+|\{[^}]*\})\s*,/.exec(String(body));
  return ours ? `(${String(body).slice(ours[0].length)}` : "() => {}";
}

/**
 * The test's own error is kept, since runners draw their diffs from it.
 * @param {any} error
 * @param {string | null} note
 */
function withNote(error, note) {
  if (!note) return error;
  const added = `\n\nTracer: ${note}`;
  if (typeof error?.message !== "string" || Object.isFrozen(error)) {
    return new Error(`${error}${added}`, { cause: error });
  }
  const stack = String(error.stack);
  const frames = stack.search(/(\n +at .*)*$/);
  const texts = {
    message: error.message + added,
    stack: stack.slice(0, frames) + added + stack.slice(frames),
  };
  for (const [name, value] of Object.entries(texts)) {
    Reflect.defineProperty(error, name, { value, configurable: true, writable: true });
  }
  return error;
}

module.exports = { recorded };
