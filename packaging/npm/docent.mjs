#!/usr/bin/env node
// Starts the binary that npm installed for this platform.

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

/** @returns {string} */
function findBinary() {
  const name = `docent-mcp-${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url).resolve(`${name}/docent${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    console.error(`error: ${name} is not installed. This platform has no build, or npm left out optional packages.`);
    process.exit(1);
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(signal, () => child.kill(signal));
}
child.on("error", (error) => {
  console.error(`error: ${error.message}`);
  process.exit(1);
});
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
