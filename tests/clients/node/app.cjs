// An application that knows nothing of Tracer, and takes what it needs as it is imported.
const { request } = require("node:http");
const { request: secureRequest } = require("node:https");
const { json } = require("node:stream/consumers");

const capturedFetch = fetch;
const chat = (content) => JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
const textOf = (reply) => reply.choices[0].message.content;

exports.ask = async (question, base = process.env.OPENAI_BASE_URL, more = {}) => {
  const init = { method: "POST", body: chat(question), ...more };
  return textOf(await (await capturedFetch(`${base}/chat/completions`, init)).json());
};

exports.askByHttp = async (question, base = process.env.OPENAI_BASE_URL, headers = {}) => {
  const send = base.startsWith("https") ? secureRequest : request;
  const response = await new Promise((resolve, reject) => {
    const sent = send(`${base}/chat/completions`, { method: "POST", headers }, resolve);
    sent.on("error", reject).end(chat(question));
  });
  return textOf(await json(response));
};
