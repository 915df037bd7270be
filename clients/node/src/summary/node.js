// A reporter for node:test.
"use strict";
const { summary } = require("../server.js");

/** @param {AsyncIterable<unknown>} events */
module.exports = async function* (events) {
  for await (const event of events) void event;
  yield await summary();
};
