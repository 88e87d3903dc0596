// Turns goreleaser's binaries into npm packages in dist/npm: one for each platform, and the one that users install.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";

/** @param {string} path */
const readJSON = (path) => JSON.parse(readFileSync(path, "utf8"));
const { version } = readJSON("dist/metadata.json");
const main = { ...readJSON("deploy/npm/package.json"), version, optionalDependencies: {} };

/**
 * @param {{name: string} & Record<string, unknown>} manifest
 * @param {string[]} files
 */
function pack(manifest, files) {
  const dir = join("dist/npm/unpacked", manifest.name);
  mkdirSync(dir, { recursive: true });
  for (const file of [...files, "LICENSE"]) cpSync(file, join(dir, basename(file)), { recursive: true });
  writeFileSync(join(dir, "package.json"), JSON.stringify(manifest, null, 2));
  execFileSync("npm", ["pack", "--silent", "--pack-destination", resolve("dist/npm")], { cwd: dir, stdio: "inherit" });
}

for (const { type, goos, goarch, path } of readJSON("dist/artifacts.json")) {
  if (type !== "Binary") continue;
  const [os, cpu] = [goos.replace("windows", "win32"), goarch.replace("amd64", "x64")];
  const name = `agentshim-${os}-${cpu}`;
  main.optionalDependencies[name] = version;
  pack({ name, version, description: "The binary of the package agentshim", license: main.license, os: [os], cpu: [cpu] }, [path]);
}
pack(main, ["deploy/npm/bin", "deploy/npm/run.js", "README.md"]);
