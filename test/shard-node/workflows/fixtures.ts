import { onTestFinished } from "vitest";
import {
  defineEntity,
  defineError,
  defineTransaction,
  defineWorkflow,
  type WorkflowContext,
} from "../../../entity/index.ts";
import {
  type BackgroundFailure,
  createTestCluster,
  type TestClusterOptions,
} from "../../../testing/index.ts";

export const DAY_MS = 86_400_000;
export const Declined = defineError("Declined");

export const account = defineEntity({
  name: "account",
  initial: () => ({ cents: 0 }),
  commands: {
    add(ctx, cents: number) {
      if (ctx.state.cents + cents < 0) throw new Declined();
      return (ctx.state.cents += cents);
    },
    describeCaller: (ctx) => ({ caller: ctx.caller, metadata: { ...ctx.metadata } }),
  },
  queries: { getCents: (ctx) => ctx.state.cents },
});

export const transfer = defineTransaction({
  name: "transfer",
  entities: (_: number, entity) => ({ from: entity(account, "a"), to: entity(account, "b") }),
  async run({ from, to }, cents) {
    await from.add(-cents);
    return to.add(cents);
  },
});

type Code<Result> = (ctx: WorkflowContext) => Result;

/** Starts a cluster that hosts `run` as the workflow "flow", and starts its run "1". */
export async function startRun<Result>(run: Code<Result>, options: Partial<TestClusterOptions> = {}) {
  const flow = defineWorkflow({ name: "flow", run });
  const pauses: BackgroundFailure[] = [];
  const cluster = await createTestCluster({
    entities: [account, transfer, flow],
    onBackgroundFailure: (failure) => pauses.push(failure),
    ...options,
  });
  onTestFinished(() => cluster.close());
  const handle = await cluster.client.startWorkflow(flow, "1");
  await cluster.settle();
  /** Restarts the nodes, so that the run is replayed by `nextRun`. */
  const deploy = (nextRun: Code<unknown> = run, version = 1) =>
    cluster.restart({
      entities: [account, transfer, defineWorkflow({ name: "flow", version, run: nextRun })],
    });
  const getCents = (id: string) => cluster.client.entity(account, id).getCents();
  return { cluster, flow, handle, pauses, deploy, getCents };
}

/** Records the attempts of steps. */
export function createStepLog() {
  const names: string[] = [];
  const runLogged = (ctx: WorkflowContext, name: string, run: () => unknown = () => name) =>
    ctx.runStep(name, () => (names.push(name), run()));
  return { names, runLogged };
}

export function throwDeclined(): never {
  throw new Declined();
}
