// jest's `globalTeardown`.
"use strict";
const { summary } = require("../server.js");

module.exports = async () => void process.stderr.write(await summary());
