// Node clients that ignore proxy variables. Each asks each URL given, and prints the answer.
const { text } = require("node:stream/consumers");
const { Agent, setGlobalDispatcher } = require("../../../clients/node/node_modules/undici");

const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: "Hi" }] });
const post = { method: "POST", body };
const moduleFor = (url) => require(`node:${new URL(url).protocol.slice(0, -1)}`);
const request = (url, options) =>
  new Promise((resolve, reject) => {
    const asking = moduleFor(url).request(url, { method: "POST", ...options }, resolve);
    asking.on("error", reject).end(body);
  }).then(text);

(async () => {
  setGlobalDispatcher(new Agent());
  for (const url of process.argv.slice(2)) {
    const headers = ["host", new URL(url).host, "content-length", body.length];
    console.log(await request(url, { headers }));
    const agent = new (moduleFor(url).Agent)({ keepAlive: true });
    console.log(await request(url, { agent }));
    console.log(await (await fetch(url, post)).text());
    console.log(await (await fetch(url, { ...post, dispatcher: new Agent() })).text());
  }
})();
