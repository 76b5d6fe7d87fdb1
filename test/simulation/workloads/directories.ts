/**
 * Entities that compete for a few unique keys and move between the keys of an ordinary index, whose definition may change
 * during the run. No stored state ever shares a unique key, and at the end each index equals the stored states.
 */
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { decodeValue } from "../../../core/codec/value-codec.ts";
import { computeSignatures } from "../../../shard-node/indexes/index-status.ts";
import { decodeEntityRecord } from "../../../store/records/entity-record.ts";
import { RECORD_PREFIX, UNIQUE_PREFIX } from "../../../store/records/keys.ts";
import { mayBeDelivered } from "../../../store/records/pending-work.ts";
import { defineMember, type Member, MEMBER_INDEXES } from "../../fixtures/member.ts";
import { createArray } from "../../support/create-array.ts";
import { findConvergenceBlocker, type MonitoredCluster } from "../monitored-cluster.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

const TEAMS = ["red", "green", "blue"];
const EMAILS = ["w", "x", "y", "z"];
const MEMBER_PREFIX = `${RECORD_PREFIX}member/`;

export function createDirectoryWorkload({ simulator, calls, idleMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([2, 4, 12]), (index) => `member${index}`);
  const finalDefinition = defineMember({ idleMs });
  const oldIndexes = { ...MEMBER_INDEXES, byTeam: { key: (state: Member) => state.note } };
  /** What a node loads when it starts. */
  let definition = random.nextBoolean(0.3) ? defineMember({ idleMs, indexes: oldIndexes }) : finalDefinition;
  let isMonitoring = false;

  function monitorEmails(cluster: MonitoredCluster): void {
    const emailsByKey = new Map<string, string | undefined>();
    cluster.timing.store.onWrite(({ key, value }) => {
      if (!key.startsWith(MEMBER_PREFIX)) return;
      const state = value && decodeEntityRecord(value, key).state;
      const email = (decodeValue(state ?? "") as Member | undefined)?.email;
      emailsByKey.set(key, email);
      if (email === undefined) return;
      simulator.incrementCounter("checks/unique keys with 1 holder");
      const holders = [...emailsByKey.keys()].filter((other) => emailsByKey.get(other) === email);
      if (holders.length > 1)
        simulator.reportViolation(`${holders.join(" and ")} both have the key ${email}`);
    });
  }

  function findPendingWork({ records }: MonitoredCluster): string | undefined {
    const [id] =
      records
        .readEntities("member")
        .entries()
        .find(([, { outbox }]) => !outbox.every(mayBeDelivered)) ?? [];
    const { backfillId } = records.readTable().indexes?.member ?? {};
    return backfillId === undefined
      ? id && `${id} has undelivered index updates`
      : "a backfill is incomplete";
  }

  const readMembers = ({ records }: MonitoredCluster) =>
    [...records.readEntities<Member>("member")]
      .map(([id, { state }]) => ({ id, ...state }))
      .sort(
        (left, right) => Number(left.rank ?? 0) - Number(right.rank ?? 0) || (left.id < right.id ? -1 : 1),
      );

  /** The store does not show whether an update of an ordinary index has been delivered, so it polls for that. */
  async function verifyKey(cluster: MonitoredCluster, index: string, field: "team" | "email", key: string) {
    const maxAttempts = index === "byTeam" ? 60 : 1;
    for (let attempt = 1; ; attempt++) {
      const { items } = await cluster.client.queryIndex(definition, index, { key });
      const actual = items.map(({ id, value }) => [id, value]);
      const expected = readMembers(cluster)
        .filter((member) => member[field] === key)
        .map(({ id, note }) => [id, note]);
      if (attempt === maxAttempts || isDeepStrictEqual(actual, expected))
        return assert.deepEqual(actual, expected, `${index} differs from the states at key ${key}`);
      await simulator.sleep(500);
    }
  }

  return {
    get definition() {
      return definition;
    },
    hotIds: ids,
    startCalls(client, cluster) {
      if (!isMonitoring) monitorEmails(cluster);
      isMonitoring = true;
      if (random.nextBoolean(0.05)) definition = finalDefinition;
      const id = random.pickItem(ids);
      const member = client.entity(definition, id);
      if (random.nextBoolean(0.1))
        return void calls.sendCommand(client, `remove on ${id}`, (options) =>
          member.remove(undefined, options),
        );
      for (let count = random.pickItem([1, 1, 3]); count > 0; count--) {
        const choices = {
          team: random.pickItem([...TEAMS, undefined]),
          rank: random.nextInteger(3),
          email: random.pickItem([...EMAILS, undefined]),
          note: random.pickItem(TEAMS),
        };
        const fields: Member = Object.fromEntries(random.pickSubset(Object.entries(choices)));
        void calls.sendCommand(client, `update ${JSON.stringify(fields)} on ${id}`, (options) =>
          member.update(fields, options),
        );
      }
    },
    findPendingWork,
    async verifyResults(cluster) {
      const { records } = cluster;
      definition = finalDefinition;
      const finalSignature = computeSignatures(finalDefinition).byTeam;
      if (records.readTable().indexes?.member?.ready.byTeam !== finalSignature) {
        const oldNodes = cluster.listServers("node");
        await cluster.startNode().started;
        for (const node of oldNodes) await node.stop();
        await simulator.waitWhile(
          () => findConvergenceBlocker(cluster) ?? findPendingWork(cluster),
          60_000,
          100,
        );
        simulator.incrementCounter("coverage/indexes rebuilt");
      }
      for (const [index, field, keys] of [
        ["byTeam", "team", TEAMS],
        ["byEmail", "email", EMAILS],
      ] as const) {
        for (const key of keys) {
          await verifyKey(cluster, index, field, key);
          simulator.incrementCounter("checks/index keys that equal the states");
        }
      }
      assert.equal(
        records.listKeys(UNIQUE_PREFIX).length,
        readMembers(cluster).filter(({ email }) => email).length,
        "a claim has leaked",
      );
    },
  };
}
