"use strict";
const { noteRecorded } = require("./hooks.js");
const { placeholdersForImports } = require("./keys.js");
const { activeRunner } = require("./runners");
const { Session } = require("./session.js");

/** @typedef {import("./index").Options} Options */
/** @typedef {(recording: import("./index").Recording, ...args: unknown[]) => unknown} Body */

placeholdersForImports();
activeRunner().watch();

/** @param {[Body] | [Options, Body]} given */
function recorded(...given) {
  const [options, body] = given.length === 1 ? [{}, given[0]] : given;
  if (typeof body !== "function") {
    throw new TypeError("Write recorded(body) or recorded(options, body), where body is a function.");
  }
  activeRunner().watch();
  noteRecorded(activeRunner().declare(), options);

  // It declares no parameter, or jest and node:test would wait for a `done` callback.
  /** @this {unknown} @param {unknown[]} args */
  async function wrapped(...args) {
    const session = await Session.open(activeRunner().current(args), options);
    await session.around(() => body.call(this, session.recording, ...args));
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

module.exports = { recorded };
