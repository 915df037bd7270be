// An MCP server on the official TypeScript SDK, on stdio.
import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

export function shop() {
  const server = new McpServer({ name: "shop", version: "1" });
  server.registerTool("refund", {}, () => {
    appendFileSync("effects.log", "refund\n");
    return { content: [{ type: "text", text: `Refund ${Math.random()}` }] };
  });
  return server;
}

if (process.argv[2] === "stdio") await shop().connect(new StdioServerTransport());
