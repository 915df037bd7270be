// Node's fetch ignores the proxy variables before version 24. This sends its requests to Tracer,
// in the absolute form that a forward proxy takes, so that hard-coded URLs are captured too.
"use strict";
const proxy = process.env.TRACER_URL && new URL(process.env.TRACER_URL);
const original = globalThis.fetch;

if (proxy && original && parseInt(process.versions.node, 10) < 24) {
  const dispatcher = {
    dispatch(options, handler) {
      const { origin, host } = new URL(options.origin);
      const added = { host };
      // A session's URL ends in its name, which the proxy takes as a login.
      const session = proxy.pathname.split("/").pop();
      if (session) added["proxy-authorization"] = `Basic ${btoa(`${session}:tracer`)}`;
      const headers = Array.isArray(options.headers)
        ? [...options.headers, ...Object.entries(added).flat()]
        : { ...options.headers, ...added };
      const viaProxy = { ...options, origin: proxy.origin, path: origin + options.path, headers };
      const usual = globalThis[Symbol.for("undici.globalDispatcher.1")];
      return usual.dispatch(viaProxy, handler);
    },
  };
  globalThis.fetch = function fetch(input, init) {
    return original(input, { ...init, dispatcher: init?.dispatcher ?? dispatcher });
  };
}
