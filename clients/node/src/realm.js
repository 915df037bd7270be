// jest runs each file in a sandbox with copies of the globals, but Node's own code reads the real ones.
"use strict";
const { runInThisContext } = require("node:vm");

/** @type {any} */
const realGlobal = runInThisContext("globalThis");

module.exports = { realGlobal };
