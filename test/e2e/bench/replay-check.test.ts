import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, runNodeJs } from "../../support/subprocess.ts";
import { createSequence } from "../../support/sequence.ts";

/** The script starts 11 servers, which is slow on a loaded machine. */
const TIMEOUT_MS = 170_000;

test(
  "a replay through real processes counts exactly across a join, a drain and a restart",
  { timeout: TIMEOUT_MS + 10_000 },
  async () => {
    const keys = createSequence(8000).map((line) => (line % 4 === 0 ? "hot" : `page ${line % 499}`));
    const keysPath = join(createTempDirectory({ "keys.txt": keys.join("\n") }), "keys.txt");
    const { code, stdout, stderr } = await runNodeJs(["bench/replay-check.ts", keysPath], {
      timeout: TIMEOUT_MS,
      killSignal: "SIGTERM",
    });
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout).toContain("8000 increments, no failed call");
    expect(stdout.match(/all 500 counts are exact/g)).toHaveLength(2);
  },
);
