// The official TypeScript SDK's client, for the Go tests to drive: it reads one tool call from
// each line of stdin, and writes its result or its error as one line.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const client = new Client({ name: "agentshim-tests", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit }));
await client.listTools(); // throws if the SDK's validator rejects any schema

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await client.callTool(JSON.parse(line)).then(
    (result) => ({ result }),
    (error) => ({ error: String(error) }),
  );
  console.log(JSON.stringify(reply));
}
