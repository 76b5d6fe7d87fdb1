/**
 * Live queries of increasing scores. A watcher's first value includes every acknowledged command, its values strictly
 * increase, and its last value is the latest score. A subscriber gets each entry of the list of scores once, in order.
 */
import { sleep } from "../../../core/runtime.ts";
import { defineEntity, defineList } from "../../../entity/index.ts";
import type { SimulatedClient } from "../../harness/simulated-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { CommandTracker } from "./command-tracker.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

const MAX_WATCHER_COUNT = 6;

export function createWatcherWorkload({ simulator, calls, idleMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([1, 3]), (index) => `match${index}`);
  const acknowledgedScores = new Map<string, number>();
  const getAcknowledgedScore = (id: string) => acknowledgedScores.get(id) ?? 0;
  const padding = "x".repeat(random.pickItem([0, 3000]));
  const commands = new CommandTracker();
  const watchers = new Set<{ id: string; lastScore: number; controller: AbortController }>();

  const definition = defineEntity({
    name: "match",
    idleMs,
    initial: (): number[] => [],
    collections: { scores: defineList<[score: number, padding: string]>({ subscribable: true }) },
    commands: {
      addGoal(ctx, commandId: number) {
        const score = ctx.state.push(commandId);
        void ctx.collections.scores.push([score, padding]);
        return score;
      },
    },
    queries: { score: (ctx) => ctx.state.length },
  });

  async function runWatcher(client: SimulatedClient, id: string): Promise<void> {
    const watcher = { id, lastScore: getAcknowledgedScore(id) - 1, controller: new AbortController() };
    const maxReadDelayMs = random.pickItem([0, 0, 400]);
    const { signal } = watcher.controller;
    watchers.add(watcher);
    for await (const score of client.watch(definition, id, "score", { signal })) {
      simulator.trace?.(`${client.process.host} receives score ${score} of ${id}`);
      if (score <= watcher.lastScore)
        simulator.reportViolation(`a watcher of ${id} received ${score}, expected over ${watcher.lastScore}`);
      watcher.lastScore = score;
      simulator.incrementCounter("coverage/values watched");
      if (maxReadDelayMs > 0) await sleep(client.process.runtime, random.nextLogUniform(1, maxReadDelayMs));
    }
    if (!signal.aborted) simulator.reportViolation(`a watch of ${id} ended without being aborted`);
  }

  async function runSubscriber(client: SimulatedClient, id: string): Promise<void> {
    const start = random.nextInteger(getAcknowledgedScore(id) + 1);
    const watcher = { id, lastScore: start, controller: new AbortController() };
    const { signal } = watcher.controller;
    watchers.add(watcher);
    for await (const { index, value } of client.subscribe(definition, id, "scores", { start, signal })) {
      if (index !== watcher.lastScore || value[0] !== index + 1)
        simulator.reportViolation(
          `a subscriber of ${id} received score ${value[0]} at index ${index}, expected index ${watcher.lastScore}`,
        );
      watcher.lastScore++;
      simulator.incrementCounter("checks/list entries in order");
    }
    if (!signal.aborted) simulator.reportViolation(`a subscription to ${id} ended without being aborted`);
  }

  return {
    definition,
    hotIds: ids,
    startCalls(client) {
      const id = random.pickItem(ids);
      if (watchers.size < MAX_WATCHER_COUNT && random.nextBoolean(0.3))
        return void random.pickItem([runWatcher, runSubscriber])(client, id);
      const watcherToAbort = random.nextBoolean(0.05) ? random.pickItem([...watchers]) : undefined;
      if (watcherToAbort && watchers.delete(watcherToAbort)) return watcherToAbort.controller.abort();
      void commands.trackCommand((commandId) =>
        calls.sendCommand(client, `addGoal ${commandId} on ${id}`, async (options) => {
          const score = await client.entity(definition, id).addGoal(commandId, options);
          acknowledgedScores.set(id, Math.max(score, getAcknowledgedScore(id)));
        }),
      );
    },
    async findPendingWork({ client }) {
      for (const watcher of watchers) {
        const score = await client.entity(definition, watcher.id).score();
        if (watcher.lastScore !== score)
          return `a watcher of ${watcher.id} has ${watcher.lastScore}, expected ${score}`;
      }
      return undefined;
    },
    verifyResults(cluster) {
      const records = cluster.records.readEntities<number[]>("match");
      commands.verifyAppliedIds([...records.values()].flatMap(({ state }) => state ?? []));
      for (const { id, lastScore } of watchers) {
        if (lastScore < getAcknowledgedScore(id))
          simulator.reportViolation(
            `a watcher of ${id} ended at ${lastScore}, expected at least ${getAcknowledgedScore(id)}`,
          );
      }
    },
  };
}
