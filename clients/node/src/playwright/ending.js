// Playwright's `globalSetup`. What it returns runs at the end, while the servers are still up.
"use strict";
const { serverFor, summary } = require("../server.js");
const { booted, runner } = require("./boot.js");

module.exports = () => async () => {
  const failures = [];
  for (const { id, root } of booted()) {
    const server = await serverFor(runner(), root);
    failures.push((await server.ask(`sessions/${id}/finish`, { passed: true })).failure);
  }
  process.stderr.write(await summary());
  if (!failures.some(Boolean)) return;
  const message = `Tracer: outside any test:\n\n${failures.filter(Boolean).join("\n\n")}`;
  throw Object.assign(new Error(message), { stack: message });
};
