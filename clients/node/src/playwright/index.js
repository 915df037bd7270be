// Playwright Test: a session for each test, which its browser names to the application's server.
"use strict";
const path = require("node:path");
const playwright = require("@playwright/test");
const { rootOf } = require("../paths.js");
const { routeOutsideTests } = require("../routes.js");
const { serverFor } = require("../server.js");
const { CHANNEL, Session, routeTo } = require("../session.js");
const { booted, launching, runner } = require("./boot.js");

/** @typedef {import("./boot.js").App} App */

const BROWSER = /--remote-debugging-(pipe|port)|-juggler-pipe|--inspector-pipe/;
const WORDING = {
  allow_unused: "test.use({ tracer: { allow_unused: true } })",
  expect_errors: "test.use({ tracer: { expect_errors: true } })",
  ignore_host: 'test.use({ tracer: { ignore_host: "HOST" } }), or the setting ignore_hosts',
  include_host: 'test.use({ tracer: { include_host: "HOST" } })',
};

/** Each worker reads the configuration again, and so knows these too. @type {App[]} */
let apps = [];

/** @param {any} config */
function withTracer(config) {
  apps = [config.webServer ?? []].flat();
  if (!apps.some((app) => app.command)) {
    throw new Error("Tracer: withTracer needs a webServer with a command, which it starts for you.");
  }
  process.env.TRACER_PLAYWRIGHT_RUN ??= `${process.pid}`;
  const webServer = apps.map((app, index) => (app.command ? launching(app, index) : app));
  return {
    ...config,
    webServer: Array.isArray(config.webServer) ? webServer : webServer[0],
    globalSetup: [require.resolve("./ending.js"), config.globalSetup ?? []].flat(),
  };
}

/** @param {import("@playwright/test").FullConfig} config */
function homeOf({ configFile }) {
  if (!configFile || !apps.length) {
    throw new Error("Tracer: write defineConfig(withTracer({ ... })) in playwright.config.");
  }
  return { root: rootOf(configFile), folder: path.resolve(configFile, "..", apps[0].cwd ?? "") };
}

/** @param {import("@playwright/test").TestInfo} info @returns {import("../runners").Test} */
function describe(info) {
  const project = info.project.name && `[${info.project.name}]`;
  return {
    runner: runner(),
    root: homeOf(info.config).root,
    file: info.file,
    titles: [...info.titlePath.slice(1, -1), info.title + project],
    runsAlone: () => true,
    hasFailed: () => info.status !== "passed",
    say: (description) => void info.annotations.push({ type: "tracer", description }),
  };
}

/** @type {any} */
const fixtures = {
  tracer: [{}, { option: true }],

  // What a worker calls outside its tests, as in `beforeAll`, counts as the application's start.
  _tracerServer: [
    // eslint-disable-next-line no-empty-pattern
    async ({}, /** @type {Function} */ use, /** @type {any} */ { config }) => {
      const server = await serverFor(runner(), homeOf(config).root);
      const [opened] = booted();
      routeOutsideTests(routeTo(opened, opened.env), BROWSER);
      await use(server);
    },
    { scope: "worker", auto: true, box: true, timeout: 0 },
  ],

  /** @param {any} given @param {Function} use */
  proxy: async ({ proxy, contextOptions, launchOptions, baseURL, _tracerServer }, use) => {
    const own = proxy ?? contextOptions.proxy ?? launchOptions.proxy;
    const urls = apps.map(({ url, port }) => url ?? (port && `http://localhost:${port}`));
    const asked = { channel: CHANNEL, apps: [...urls, baseURL].filter(Boolean), via: own?.server };
    await use({ ...own, server: (await _tracerServer.ask("doors", asked)).url });
  },

  recording: [
    /** @param {any} given @param {Function} use @param {import("@playwright/test").TestInfo} info */
    async ({ tracer }, use, info) => {
      const env = Object.assign({}, process.env, ...apps.map((app) => app.env));
      const how = { env, folder: homeOf(info.config).folder, wording: WORDING };
      const session = await Session.open(describe(info), tracer, how);
      try {
        await session.around(() => use(session.recording));
      } catch (error) {
        const { message } = /** @type {Error} */ (error);
        await info.attach("tracer", { body: message, contentType: "text/plain" });
        if (info.status !== "passed" && !session.hasMissed) return;
        info.expectedStatus = "passed"; // `test.fail` excuses the test's own failure, but no miss.
        throw Object.assign(new Error(message), { stack: message });
      }
    },
    { auto: true, box: true },
  ],
};

const { expect } = playwright;
const test = playwright.test.extend(fixtures);

module.exports = { expect, test, withTracer };
