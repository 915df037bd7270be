// A server that speaks only HTTP/2, with TLS if it is given a file. The provider answers model calls.
const { appendFileSync, readFileSync } = require("node:fs");
const http2 = require("node:http2");
const { buffer } = require("node:stream/consumers");

const [provider, pem] = [process.argv[2], process.argv[3] && readFileSync(process.argv[3])];
const server = pem ? http2.createSecureServer({ key: pem, cert: pem }) : http2.createServer();
server.on("stream", async (stream, headers) => {
  const path = headers[":path"];
  stream.on("error", () => {});
  if (path === "/echo") return stream.respond({}), void stream.pipe(stream);
  const body = await buffer(stream);
  appendFileSync("seen.jsonl", `${JSON.stringify({ headers, body: String(body) })}\n`);
  if (path.startsWith("/model/")) {
    const answer = await fetch(provider + path, { method: "POST", body });
    stream.respond({ "content-type": answer.headers.get("content-type") });
    stream.session.close(); // Both sides say goodbye before the answer is whole.
    const whole = Buffer.from(await answer.arrayBuffer());
    return void setTimeout(() => stream.end(whole), 50);
  }
  stream.respond({}, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "x-left": "3" }));
  if (path === "/reset") return void stream.write("half", () => setTimeout(() => stream.destroy(Error()), 50));
  stream.end("whole");
});
server.listen(0, "127.0.0.1", () => console.log(`at 127.0.0.1:${server.address().port}`));
