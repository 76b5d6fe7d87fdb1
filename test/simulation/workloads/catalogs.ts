/** Every query, however slow, must find that a catalog's collections equal its model. At the end no page is missing or leaked. */
import { defineEntity } from "../../../entity/index.ts";
import { CHILD_PREFIX } from "../../../store/records/keys.ts";
import {
  type CatalogCommandContext,
  catalogDefinition,
  type CatalogQueryContext,
  type CatalogUpdate,
  createCatalogUpdate,
} from "../../checker/catalog.ts";
import type { SimulatedClient } from "../../harness/simulated-cluster.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import { createArray } from "../../support/create-array.ts";
import { CommandTracker } from "./command-tracker.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

/** Only this one is ever deleted, so the others keep every command id. */
const DELETABLE_ID = "catalog0";

export function createCatalogWorkload({ simulator, calls, idleMs, maxHandlerMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([1, 2, 3]), (index) => `catalog${index}`);
  const keyLength = random.pickItem([0, 900]);
  const valueLength = random.pickItem([100, 1500]);
  const tracker = new CommandTracker();
  const pickSleepMs = () =>
    maxHandlerMs > 0 && random.nextBoolean(0.3) ? random.nextLogUniform(1, maxHandlerMs) : 0;

  const definition = defineEntity({
    ...catalogDefinition,
    idleMs,
    commands: {
      ...catalogDefinition.commands,
      async update(ctx: CatalogCommandContext, { sleepMs, ...update }: CatalogUpdate & { sleepMs: number }) {
        if (sleepMs > 0) await ctx.use(sleepResource)(sleepMs);
        await catalogDefinition.commands.update(ctx, update);
      },
      purge: (ctx: CatalogCommandContext) => ctx.delete({ purge: true }),
    },
    queries: {
      async audit(ctx: CatalogQueryContext, sleepMs: number) {
        if (sleepMs > 0) await ctx.use(sleepResource)(sleepMs);
        const { appliedIds, violation } = await catalogDefinition.queries.audit(ctx);
        simulator.incrementCounter("checks/collections that equal their model");
        if (violation) simulator.reportViolation(violation);
        return appliedIds;
      },
    },
  });

  const audit = (client: SimulatedClient, id: string) =>
    calls.sendCall(client, `audit on ${id}`, (options) =>
      client.entity(definition, id).audit(pickSleepMs(), options),
    );

  return {
    definition,
    hotIds: ids,
    startCalls(client) {
      const id = random.pickItem(ids);
      const catalog = client.entity(definition, id);
      if (random.nextBoolean(0.3)) return void audit(client, id).catch(() => {});
      if (id === DELETABLE_ID && random.nextBoolean(0.05)) {
        const method = random.pickItem(["remove", "purge"] as const);
        return void calls.sendCommand(client, `${method} on ${id}`, (options) =>
          catalog[method](undefined, options),
        );
      }
      const sendUpdate = (commandId: number) => {
        const update = {
          ...createCatalogUpdate(random, commandId, keyLength, valueLength),
          sleepMs: pickSleepMs(),
        };
        return calls.sendCommand(client, `update ${commandId} on ${id}`, (options) =>
          catalog.update(update, options),
        );
      };
      if (id === DELETABLE_ID) void sendUpdate(-1);
      else void tracker.trackCommand(sendUpdate);
    },
    findPendingWork({ records }) {
      const [id] =
        records
          .readEntities("catalog")
          .entries()
          .find(([, { pageSet, purgePhase }]) => pageSet?.retiredTrees.length || purgePhase) ?? [];
      return id && `${id} has retired trees or an unfinished purge`;
    },
    async verifyResults({ client, records }) {
      tracker.verifyAppliedIds((await Promise.all(ids.map((id) => audit(client, id)))).flat());
      if (records.listKeys(CHILD_PREFIX).length > 0)
        simulator.incrementCounter("checks/stores without a leaked page");
      const { missingKeys, leakedKeys } = await records.auditPages();
      if (missingKeys.length + leakedKeys.length > 0)
        simulator.reportViolation(
          `pages are missing (${missingKeys.join()}) or leaked (${leakedKeys.join()})`,
        );
    },
  };
}
