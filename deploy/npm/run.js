import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

/** @returns {string} the binary in this platform's package */
function findBinary() {
  const name = `agentshim-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/agentshim${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    console.error(`agentshim: the package ${name} is missing: install agentshim again, with its optional dependencies`);
    return process.exit(2);
  }
}

/**
 * Runs agentshim in this process's place.
 * @param {string[]} first arguments that go before the user's own
 */
export function run(first) {
  const child = spawn(findBinary(), [...first, ...process.argv.slice(2)], { stdio: "inherit" });
  process.on("SIGTERM", () => child.kill());
  // The terminal sends SIGINT to the child too. Forwarding a second one would cut the child's clean-up short.
  process.on("SIGINT", () => {});
  child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
}
