/** Changes and audits collections. The run's final `verify` finds any missing or leaked page. */
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { createCatalogUpdate } from "../checker/catalog.ts";
import { CommandTracker } from "../simulation/workloads/command-tracker.ts";
import { createArray } from "../support/create-array.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import type { ClientPool } from "./client-pool.ts";
import type { catalog } from "./entities.ts";
import type { Workload } from "./workload.ts";

const OPERATIONS_PER_SECOND = 30;
/** The first is sometimes deleted, so its commands are not tracked. */
const IDS = createArray(12, String);

export class CatalogWorkload implements Workload {
  readonly name = "catalog";
  readonly operationsPerSecond: number;
  private readonly clients: ClientPool;
  private readonly random: SeededRandom;
  private readonly tracker = new CommandTracker();
  private readonly violations: string[] = [];
  private auditCount = 0;

  constructor(clients: ClientPool, random: SeededRandom, loadFactor: number) {
    this.clients = clients;
    this.random = random;
    this.operationsPerSecond = OPERATIONS_PER_SECOND * loadFactor;
  }

  async runOperation(): Promise<boolean> {
    const { random } = this;
    const id = random.pickItem(IDS);
    if (random.nextBoolean(0.1))
      return this.auditCatalog(id).then(
        () => true,
        () => false,
      );
    const sendCommand = (commandId: number) =>
      this.clients
        .sendCall(random, { allowShortTimeout: true }, (client, options) => {
          const reference = client.entity<typeof catalog>("catalog", id);
          if (id === IDS[0] && random.nextBoolean(0.05)) return reference.remove(undefined, options);
          return reference.update(createCatalogUpdate(random, commandId, 500, 500), options);
        })
        .then(
          () => "yes" as const,
          (error: unknown) => (error instanceof ShardlingError ? error.applied : Promise.reject(error)),
        );
    return (await (id === IDS[0] ? sendCommand(-1) : this.tracker.trackCommand(sendCommand))) === "yes";
  }

  async verifyState(printLine: (line: string) => void): Promise<string[]> {
    try {
      this.tracker.verifyAppliedIds((await Promise.all(IDS.map((id) => this.auditCatalog(id)))).flat());
    } catch (error) {
      this.violations.push(getErrorMessage(error));
    }
    printLine(`${this.auditCount} audits, ${this.violations.length} violations`);
    return this.violations.slice(0, 3);
  }

  private async auditCatalog(id: string): Promise<readonly number[]> {
    const { appliedIds, violation } = await this.clients.sendCall(
      this.random,
      { allowShortTimeout: false },
      (client) => client.entity<typeof catalog>("catalog", id).audit(),
    );
    this.auditCount++;
    if (violation) this.violations.push(violation);
    return appliedIds;
  }
}
