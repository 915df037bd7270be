// The thread that makes a twin's HTTP calls.
"use strict";
const http = require("node:http");
const { text } = require("node:stream/consumers");
const { parentPort } = require("node:worker_threads");

parentPort?.on("message", async ({ url, body, done, port }) => {
  const answer = await new Promise((resolve, reject) => {
    const request = http.request(url, { method: "POST" }, (response) => resolve(text(response)));
    request.on("error", reject).end(body);
  }).catch(({ message }) => JSON.stringify({ error: { message } }));
  port.postMessage(answer);
  Atomics.store(done, 0, 1);
  Atomics.notify(done, 0);
});
