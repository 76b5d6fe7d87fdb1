import { expect, test } from "vitest";
import {
  addCulprit,
  addEntry,
  COOLDOWN_MS,
  endCooldown,
  MAX_QUARANTINE_ENTRIES,
  type Quarantine,
  type QuarantineEntry,
} from "../../cluster/quarantine.ts";
import { createQuarantineEntry } from "../fixtures/quarantine-entry.ts";

/** Returns the cooldowns of the entries that cover the whole type. */
function getWidenedCooldowns(culprits: Partial<QuarantineEntry>[]) {
  let quarantine: Quarantine = { bans: [] };
  for (const [index, overrides] of culprits.entries())
    quarantine = addCulprit(quarantine, createQuarantineEntry(`${index}`, { scope: "entity", ...overrides }));
  return quarantine.bans.filter(({ scope }) => scope === "method").map(({ cooldownMs }) => cooldownMs);
}

test("only recent, distinct entities with the same method and code widen the quarantine, each for twice as long", () => {
  expect(getWidenedCooldowns([{}, {}, {}, {}])).toEqual([COOLDOWN_MS, 2 * COOLDOWN_MS]);
  for (const unrelated of [{ id: "0" }, { method: "other" }, { codeVersion: "2" }, { at: 1e9 }])
    expect(getWidenedCooldowns([{}, {}, unrelated])).toEqual([]);
});

test("a full quarantine evicts an entry with a cooldown before any other", () => {
  const fullEntries = Array.from({ length: MAX_QUARANTINE_ENTRIES }, (_, id) =>
    createQuarantineEntry(`${id}`, id === 7 ? { until: "cooled" } : {}),
  );
  const ids = addEntry(createQuarantineEntry("new"))(fullEntries).map(({ id }) => id);
  expect(ids).toHaveLength(MAX_QUARANTINE_ENTRIES);
  expect(ids).toEqual(expect.arrayContaining(["0", "new"]));
  expect(ids).not.toContain("7");
});

test.for([
  { elapsedHours: 23, until: "released" },
  { elapsedHours: 25, until: "cooled" },
])("an entry that recurs after $elapsedHours hours lasts until it is $until", ({ elapsedHours, until }) => {
  const entry = createQuarantineEntry("alice", { scope: "entity", until: "cooled", cause: "crash" });
  const quarantine = endCooldown(addCulprit({ bans: [] }, entry), entry.incident);
  const repeatedEntry = { ...entry, incident: "second", at: elapsedHours * 3_600_000 };
  expect(addCulprit(quarantine, repeatedEntry).bans).toMatchObject([{ incident: "second", until }]);
});
