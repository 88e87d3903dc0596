// Runs the MCP conformance suite. It imports fs.globSync, which Node 20 lacks and which the
// server scenarios never call, so this gives it a module that has the name.
import { register } from "node:module";

const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = asModule('export * from "node:fs"; export { default } from "node:fs"; export let globSync;');
register(
  asModule(`export const resolve = (name, context, next) =>
    name === "fs" && context.parentURL.includes("/conformance/dist/") ? next(${JSON.stringify(fs)}, context) : next(name, context);`),
);
await import("./node_modules/@modelcontextprotocol/conformance/dist/index.js");
