// All that differs between vitest, jest and node:test is in this folder.
"use strict";
const jest_ = require("./jest.js");
const node = require("./node.js");
const vitest = require("./vitest.js");

/**
 * @typedef {object} Test A test, or a suite.
 * @property {number} runner The process that lasts for the whole run.
 * @property {string} file
 * @property {string} [root] The folder that holds the recordings folder, if not the file's package.
 * @property {string[]} titles Those of its suites, and its own.
 * @property {boolean} [hasTwin] Whether another test of the file has the same titles.
 * @property {() => boolean} runsAlone Whether no other may run beside it.
 * @property {() => boolean} hasFailed Whether it failed without throwing, as by a timeout.
 * @property {() => string[][]} [declared] The titles of all the file's tests, skipped ones too.
 * @property {(note: string) => void} [say] For a runner whose reporters may drop stderr.
 */

/**
 * @typedef {object} Runner
 * @property {() => void} watch Puts sessions round the hooks of the file that is being read.
 * @property {() => string} declare Notes that a recorded test comes next, and gives its file. The
 *   server then starts before the tests, or its start would count against one's five seconds.
 * @property {(args: any[]) => Test} current Describes the running test, given its arguments.
 */

/** @returns {Runner} */
const activeRunner = () => (vitest.isActive() ? vitest : jest_.isActive() ? jest_ : node);

module.exports = { activeRunner };
