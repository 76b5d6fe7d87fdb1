/** Members compete for a few unique keys and move between the keys of an ordinary index. Each has 1 command in flight. */
import assert from "node:assert/strict";
import { getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { defineMember, type Member } from "../fixtures/member.ts";
import { createArray } from "../support/create-array.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";
import type { ClientPool } from "./client-pool.ts";
import type { Workload } from "./workload.ts";

const OPERATIONS_PER_SECOND = 40;
const MEMBER_COUNT = 1000;
const TEAMS = createArray(5, (index) => `team-${index}`);
const EMAILS = createArray(40, (index) => `email-${index}`);
const member = defineMember();

export class DirectoryWorkload implements Workload {
  readonly name = "directory";
  readonly operationsPerSecond: number;
  private readonly clients: ClientPool;
  private readonly random: SeededRandom;
  /** The states of the members that have no command in flight. */
  private readonly idleMembers = new Map(
    createArray(MEMBER_COUNT, (index): [string, Member] => [String(index), {}]),
  );
  private readonly violations: string[] = [];
  private readonly counts = { commands: 0, duplicates: 0 };

  constructor(clients: ClientPool, random: SeededRandom, loadFactor: number) {
    this.clients = clients;
    this.random = random;
    this.operationsPerSecond = OPERATIONS_PER_SECOND * loadFactor;
  }

  async runOperation(): Promise<boolean> {
    const { random, idleMembers } = this;
    // Half of the commands go to holders, so that keys are released as often as they are taken.
    const holders = random.nextBoolean(0.5) ? [...idleMembers].filter(([, { email }]) => email) : [];
    const candidates = holders.length > 0 ? holders : [...idleMembers];
    if (candidates.length === 0) return false;
    const [id, oldState] = random.pickItem(candidates);
    idleMembers.delete(id);
    const email = oldState.email && random.nextBoolean(0.7) ? undefined : random.pickItem(EMAILS);
    const newState = { team: random.pickItem(TEAMS), email, note: `note-${++this.counts.commands}` };
    const state = (await this.sendUpdate(id, newState)) ? newState : oldState;
    const [otherId] =
      idleMembers.entries().find(([, other]) => other.email && other.email === state.email) ?? [];
    if (otherId) this.violations.push(`members ${id} and ${otherId} both hold ${state.email}`);
    idleMembers.set(id, state);
    return true;
  }

  async verifyState(printLine: (line: string) => void): Promise<string[]> {
    const { commands, duplicates } = this.counts;
    try {
      await retryUntilSuccess(() => this.checkIndexes());
      printLine(`${commands} commands, ${duplicates} rejected as duplicates; both indexes equal the states`);
    } catch (error) {
      this.violations.push(getErrorMessage(error));
    }
    return this.violations.slice(0, 3);
  }

  /** Repeats the command under 1 key until its outcome is known. Resolves to false if it was rejected. */
  private async sendUpdate(id: string, state: Member): Promise<boolean> {
    try {
      await this.clients.sendUntilReplied(this.random, (client, options) =>
        client.entity(member, id).update(state, { ...options, idempotencyKey: state.note }),
      );
      return true;
    } catch (error) {
      if (!(error instanceof ShardlingError)) throw error;
      this.counts.duplicates++;
      return false;
    }
  }

  private async checkIndexes(): Promise<void> {
    for (const [index, field, keys] of [
      ["byTeam", "team", TEAMS],
      ["byEmail", "email", EMAILS],
    ] as const) {
      for (const key of keys) {
        const { items } = await this.clients.sendCall(this.random, { allowShortTimeout: false }, (client) =>
          client.queryIndex(member, index, { key, limit: MEMBER_COUNT }),
        );
        const expected = [...this.idleMembers].filter(([, state]) => state[field] === key);
        assert.deepEqual(
          new Map(items.map(({ id, value }) => [id, value])),
          new Map(expected.map(([id, { note }]) => [id, note])),
          `${index} differs from the states at key ${key}`,
        );
      }
    }
  }
}
