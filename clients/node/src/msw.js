// msw can be told to refuse each request that none of its handlers takes. A call to a model in a
// wrapped test is Tracer's to answer, so that one goes on.
"use strict";
const { isAmong } = require("./divert.cjs");

const INTERCEPTORS = ["fetch", "client-request", "xhr"].map((name) =>
  Symbol.for(`${name}-interceptor`),
);
const seen = new WeakSet();

/** @param {() => import("./routes.js").Route | undefined} current */
function letModelCallsPastMsw(current) {
  const global = /** @type {any} */ (globalThis);
  for (const key of INTERCEPTORS) {
    const emitter = global[key]?.emitter;
    if (!emitter?.listeners || seen.has(emitter)) continue;
    seen.add(emitter);
    const usual = emitter.listeners.bind(emitter);
    /** @param {Function} listener @returns {(event: any) => Promise<void>} */
    const lenient = (listener) => async (event) => {
      const [route, { controller, request }] = [current(), event];
      if (!(route && isAmong(route.providers, request.url))) {
        return listener.call(emitter, event);
      }
      const unlessRefusal = (/** @type {Function} */ act) => (/** @type {unknown} */ error) =>
        String(error).includes("Cannot bypass a request") ? undefined : act(error);
      controller.errorWith = unlessRefusal(controller.errorWith.bind(controller));
      await listener.call(emitter, event)?.catch(unlessRefusal(Promise.reject.bind(Promise)));
    };
    emitter.listeners = (/** @type {string} */ name) =>
      name === "request" ? usual(name).map(lenient) : usual(name);
  }
}

module.exports = { letModelCallsPastMsw };
