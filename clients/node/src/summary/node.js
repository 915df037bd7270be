// A reporter for node:test.
"use strict";
const { summary } = require("../server.js");

const FILTER = /^--test-(name-pattern|skip-pattern|only)/;

/** @param {AsyncIterable<{type: string, data: any}>} events */
module.exports = async function* (events) {
  let passed = true;
  const [whole, inPart] = [new Set(), new Set()];
  for await (const { type, data } of events) {
    passed &&= type !== "test:fail";
    if (type === "test:pass") (data.skip || data.todo ? inPart : whole).add(data.file);
  }
  const options = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? "").split(" ")];
  if (options.some((each) => FILTER.test(each))) whole.clear();
  for (const file of inPart) whole.delete(file);
  yield await summary({ passed, whole });
};
