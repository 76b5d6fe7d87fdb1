import { expect, test } from "vitest";
import { createScoreboard } from "../../fixtures/scoreboard.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { runNodeJs } from "../../support/subprocess.ts";

test("closing a client ends its watches and lets its process exit", async () => {
  const { board } = createScoreboard();
  const cluster = await startCluster({ entities: [board] });
  const script = `
    import { connect } from "shardling/client";
    const client = await connect({ routers: ["${cluster.routers[0].address}"] });
    for await (const score of client.watch("board", "a", "score")) setImmediate(() => client.close());
    process.on("beforeExit", () => console.log("idle"));
    setTimeout(() => process.exit(1), 15_000).unref();`;
  expect(await runNodeJs(["--input-type=module", "--eval", script])).toEqual({
    code: 0,
    stdout: "idle\n",
    stderr: "",
  });
});
