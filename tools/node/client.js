// The official TypeScript SDK's client, for the Go tests to drive: it reads one tool call from
// each line of stdin, and writes its result or its error as one line.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

/** Keeps a sign-in in memory, and plays the browser's part in it. */
function memoryLogin() {
  const kept = {};
  const redirectUrl = "http://127.0.0.1/callback";
  return {
    kept,
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    async redirectToAuthorization(url) {
      const response = await fetch(url, { redirect: "manual" });
      kept.code = new URL(response.headers.get("location")).searchParams.get("code");
    },
  };
}

const { TOKEN } = process.env;
const options = TOKEN ? { requestInit: { headers: { Authorization: `Bearer ${TOKEN}` } } } : { authProvider: memoryLogin() };
const newTransport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), options);
const newClient = () => new Client({ name: "agentshim-tests", version: "1" });
if (!TOKEN) {
  const transport = newTransport();
  await newClient().connect(transport).catch(() => transport.finishAuth(options.authProvider.kept.code));
}
const client = newClient();
await client.connect(newTransport());
await client.listTools(); // throws if the SDK's validator rejects any schema

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await client.callTool(JSON.parse(line)).then(
    (result) => ({ result }),
    (error) => ({ error: String(error) }),
  );
  console.log(JSON.stringify(reply));
}
