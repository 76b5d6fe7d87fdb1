import { expect, test } from "vitest";
import { listAll } from "../../../store/store.ts";
import { counter, line } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { stores } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";

// prettier-ignore
const EDGE_CASE_STRINGS = [
  "a@b.c", "a.*", ">", "a b", "a#b", "a/b", "a_b", "Ünï", "Ünï".normalize("NFD"), "ünï",
  "a", "A", "a.b", "a%2Fb", "*", ".", "..", "/", "\0", "a\r\nb", "\ufeffa", "\ufffd", "__proto__",
  "/".repeat(512), `${"/".repeat(511)}a`, "😀".repeat(128), "\x01".repeat(512),
];
const EDGE_CASE_COMPOSITE_IDS = [
  ["a-b", "c"],
  ["a", "b-c"],
  ["a/b", "c"],
  ["a", "b/c"],
  ['a","line":"b', "c"],
  ["\x01".repeat(256), "\x01".repeat(256)],
];

test.for(stores)(
  "ids and idempotency keys with special characters are all distinct on $name",
  async ({ url: createStoreUrl }, { skip }) => {
    const cluster = await startCluster({ entities: [counter, line], storeUrl: await createStoreUrl(skip) });
    const entities = [
      ...EDGE_CASE_STRINGS.map((id) => cluster.client.entity(counter, id)),
      ...EDGE_CASE_COMPOSITE_IDS.map(([order, position]) =>
        cluster.client.entity(line, { order, line: position }),
      ),
    ];
    // Every entity gets every key, and there are enough keys to spill into overflow entries.
    const keys = [
      ...EDGE_CASE_STRINGS,
      ...EDGE_CASE_STRINGS.slice(0, -4).map((text) => text.padEnd(200, "-")),
    ];
    const addAll = () =>
      Promise.all(
        entities.map((entity, index) =>
          Promise.all(keys.map((idempotencyKey) => entity.add(index + 1, { idempotencyKey }))),
        ),
      );
    const expectedReplies = entities.map((_, index) =>
      keys.map((_, keyIndex) => (index + 1) * (keyIndex + 1)),
    );
    expect(await addAll()).toEqual(expectedReplies);
    await Promise.all(entities.map((entity) => entity.add(0, { idempotencyKey: "last" })));
    await waitUntil(async () => (await listAll(cluster.store, "child/")).length > 0);

    await cluster.nodes[0].stop();
    await cluster.addNode();
    expect(await addAll()).toEqual(expectedReplies);
    expect(await Promise.all(entities.map((entity) => entity.count()))).toEqual(
      expectedReplies.map((replies) => replies.at(-1)),
    );
  },
);
