// vitest's `globalSetup`, which returns what to do at the end.
"use strict";
module.exports = () => require("./jest.js");
