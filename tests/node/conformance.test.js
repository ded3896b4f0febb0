// Runs every scenario of the official MCP suite that needs no fixture tools. The suite needs Node 22 or later.

import { execFile } from "node:child_process";
import assert from "node:assert/strict";
import { test } from "node:test";

const BOTH = [
  "tools-list",
  "resources-list",
  "prompts-list",
  "completion-complete",
  "server-sse-multiple-streams",
  "dns-rebinding-protection",
];

const SCENARIOS = {
  "2025-11-25": [
    ...BOTH,
    "server-initialize",
    "ping",
    "server-session-lifecycle",
    "resources-subscribe",
    "resources-unsubscribe",
  ],
  "2026-07-28": [...BOTH, "server-stateless", "sep-2164-resource-not-found", "caching", "http-header-validation"],
};

for (const [version, scenarios] of Object.entries(SCENARIOS)) {
  for (const scenario of scenarios) {
    test(`${scenario} in ${version}`, async () => {
      const flags = ["--url", process.env.MCP_URL, "--spec-version", version, "--scenario", scenario];
      const baseline = ["--expected-failures", "conformance-fixtures.yaml"];
      const { error, stdout } = await new Promise((resolve) =>
        execFile("node_modules/.bin/conformance", ["server", ...flags, ...baseline], (error, stdout) =>
          resolve({ error, stdout }),
        ),
      );
      assert.equal(error, null, stdout);
      assert.match(stdout, /Passed: [1-9]/);
    });
  }
}
