import { createTestCluster } from "shardling/testing";
import { expect, onTestFinished, test } from "vitest";
import { match } from "../../examples/match/entities.ts";

const MINUTE_MS = 60_000;

test("a watcher receives each minute and goal, no update for cheers, and none after full time", async () => {
  const { client, advance, close } = await createTestCluster({ entities: [match] });
  onTestFinished(close);
  const final = client.entity(match, "final");
  const scores: unknown[] = [];
  const watching = (async () => {
    for await (const score of client.watch(match, "final", "score")) scores.push(score);
  })();
  await final.kickOff();
  await advance(10 * MINUTE_MS);
  await final.goal("away");
  await final.cheer();
  await advance(120 * MINUTE_MS);
  await close();
  await watching;
  expect(scores).toHaveLength(1 + 90 + 1);
  expect(scores[11]).toEqual({ home: 0, away: 1, minute: 10 });
  expect(scores.at(-1)).toEqual({ home: 0, away: 1, minute: 90 });
});
