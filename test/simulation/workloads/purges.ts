/** Entities that are created, purged and created again. A command never runs again after a purge, which leaves nothing. */
import assert from "node:assert/strict";
import { defineEntity } from "../../../entity/index.ts";
import { decodeEntityRecord, isUnconfirmed } from "../../../store/records/entity-record.ts";
import { RECORD_PREFIX } from "../../../store/records/keys.ts";
import { createArray } from "../../support/create-array.ts";
import { DAY_MS } from "../../support/durations.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

const PROFILE_PREFIX = `${RECORD_PREFIX}profile/`;

export function createPurgeWorkload({ simulator, calls, idleMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([1, 4, 30]), (index) => `person${index}`);
  /** By note: the number of purges that its entity had had when it was first stored. */
  const purgeCountsByNote = new Map<string, number>();
  const purgeProbability = random.pickItem([0.2, 0.02]);
  /** Their long idempotency keys overflow into pages, and are sent again later. */
  const keyedNotes: { id: string; note: string }[] = [];
  let noteCount = 0;
  let isMonitoring = false;

  const definition = defineEntity({
    name: "profile",
    idleMs,
    initial: () => [] as string[],
    commands: {
      addNote(ctx, note: string) {
        ctx.state.push(note);
        if (ctx.state.length % 3 === 0) ctx.schedule("distant", { method: "purge", afterMs: DAY_MS });
      },
      purge: (ctx) => ctx.delete({ purge: true }),
    },
  });

  /** A former owner's late write is never loaded, so its notes do not count. */
  function checkNotes(key: string, value: string): void {
    const { state = "[]", purgeCount = 0 } = decodeEntityRecord(value, key);
    const notes = JSON.parse(state) as string[];
    if (new Set(notes).size < notes.length) simulator.reportViolation(`${key} has a note twice: ${state}`);
    for (const note of notes)
      if (purgeCountsByNote.getOrInsert(note, purgeCount) !== purgeCount)
        simulator.reportViolation(`${note} was stored in ${key} both before and after a purge`);
  }

  return {
    definition,
    hotIds: ids,
    startCalls(client, cluster) {
      if (!isMonitoring)
        cluster.timing.store.onWrite(({ key, value }) => {
          if (!key.startsWith(PROFILE_PREFIX)) return;
          if (value === undefined) simulator.incrementCounter("coverage/purged records removed");
          else if (!isUnconfirmed(value)) checkNotes(key, value);
        });
      isMonitoring = true;
      const id = random.pickItem(ids);
      const profile = client.entity(definition, id);
      if (random.nextBoolean(purgeProbability))
        return void calls.sendCommand(client, `purge on ${id}`, (options) =>
          profile.purge(undefined, options),
        );
      const note = `note${++noteCount}`;
      if (random.nextBoolean(0.7)) {
        if (keyedNotes.length === 0 || random.nextBoolean(0.7)) keyedNotes.push({ id, note });
        const keyed = random.nextBoolean(0.7) ? keyedNotes.at(-1)! : random.pickItem(keyedNotes);
        const idempotencyKey = keyed.note.padEnd(500);
        return void calls.sendCommand(client, `addNote ${keyed.note} on ${keyed.id}`, (options) =>
          client.entity(definition, keyed.id).addNote(keyed.note, { ...options, idempotencyKey }),
        );
      }
      void calls.sendCommand(client, `addNote ${note} on ${id}`, (options) => profile.addNote(note, options));
    },
    findPendingWork(cluster) {
      for (const [id, { purgePhase }] of cluster.records.readEntities("profile"))
        if (purgePhase && !cluster.records.isOverriddenByPurge(`entity/profile/${id}`))
          return `the purge of ${id} is still in phase ${purgePhase}`;
      return undefined;
    },
    async verifyResults(cluster) {
      for (const id of ids) await cluster.client.entity(definition, id).purge();
      const findKey = () =>
        ["entity/", "ledger/", "child/"]
          .flatMap((prefix) => cluster.records.listKeys(`${prefix}profile/`))
          .find((key) => key.includes("person")) ??
        cluster.records.listPendingWorkIndex().find((key) => key.includes("/profile/"));
      await simulator.waitWhile(() => findKey() && `${findKey()} remains after a purge`, 30_000, 100);
      for (const key of cluster.records.listKeys("expiry/"))
        assert.doesNotMatch(cluster.database.read(key)!.value, /person/);
    },
  };
}
