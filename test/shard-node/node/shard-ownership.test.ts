import { expect, test, vi } from "vitest";
import { ShardOwnership } from "../../../shard-node/node/shard-ownership.ts";

/** 3 shards that start at 0, 100 and 200. `fencedAtVersions[index]` is the version that fenced that shard. */
function createTable(version: number, fencedAtVersions: number[]): any {
  const shards = [0, 100, 200].map((start, index) => ({
    start,
    owner: "self",
    handoff: fencedAtVersions[index] && {
      to: "other",
      offeredAtVersion: 1,
      fencedAtVersion: fencedAtVersions[index],
    },
  }));
  return { version, shards };
}

test("a table is acknowledged once the activations that it fenced are gone, whatever later tables fenced", () => {
  const activations = [0, 1, 100, 200].map(
    (keyHash) => ({ entity: { keyHash }, deactivateForHandoff: vi.fn() }) as any,
  );
  const renewLease = vi.fn();
  const ownership = new ShardOwnership("self", activations, renewLease);
  ownership.applyTable(createTable(4, []));
  ownership.applyTable(createTable(6, [6]));
  ownership.applyTable(createTable(7, [6, 7]));
  expect(activations.map(({ deactivateForHandoff }) => deactivateForHandoff.mock.calls.length > 0)).toEqual([
    true,
    true,
    true,
    false,
  ]);

  const steps = activations.slice(0, 3).map((activation) => {
    renewLease.mockClear();
    ownership.onDeactivated(activation);
    return [ownership.ackedTableVersion, renewLease.mock.calls.length];
  });
  expect(steps).toEqual([
    [4, 0],
    [6, 1],
    [7, 1],
  ]);
});
