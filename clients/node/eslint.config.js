"use strict";
const { configs } = require("@eslint/js");

module.exports = [
  configs.recommended,
  {
    languageOptions: {
      sourceType: "commonjs",
      globals: { process: "readonly", Buffer: "readonly", __dirname: "readonly" },
    },
    rules: { eqeqeq: "error", "prefer-const": "error", "max-len": ["error", 104] },
  },
];
