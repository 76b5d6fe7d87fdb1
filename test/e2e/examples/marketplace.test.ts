import { expect, test } from "vitest";
import { runNodeJs } from "../../support/subprocess.ts";

/** The script starts 4 servers, which is slow on a loaded machine. */
const TIMEOUT_MS = 240_000;

test(
  "the marketplace's money, seats and e-mails agree after a node is killed",
  { timeout: TIMEOUT_MS + 10_000 },
  async () => {
    const { code, stdout, stderr } = await runNodeJs(
      [
        "test/examples/marketplace/run.ts",
        "--checkouts",
        "100",
        "--nodes",
        "2",
        "--kills",
        "1",
        "--hold-ms",
        "5000",
      ],
      { timeout: TIMEOUT_MS, killSignal: "SIGTERM" },
    );
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout).toMatch(/^killed node-\d[^]*^100 checkouts[^]*^exact: /m);
  },
);
