import { expect, test } from "vitest";
import { updateQuarantine } from "../../../cluster/quarantine.ts";
import { systemRuntime } from "../../../core/runtime.ts";
import { ABSENT, ALL_KEYS, listAll } from "../../../store/store.ts";
import { createQuarantineEntry } from "../../fixtures/quarantine-entry.ts";
import { containsUserData, createUserEntities, EMAIL, USER_ID } from "../../fixtures/user.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { createEmptyStore, createStores, exportToText, importFromText } from "../../support/backups.ts";
import { runConcurrently } from "../../support/sequence.ts";
import type { stores as allStores } from "../../support/stores.ts";
import { waitUntil } from "../../support/wait-until.ts";

const KEY_COUNT = 60;

export function definePurgeTests(stores: typeof allStores): void {
  test.for(stores)(
    "$name: a purge leaves no id or address in the store or an export, and a repeated key does not run",
    async ({ url }, { skip }) => {
      const { user, mailer, runs } = createUserEntities();
      const entities = [user, mailer];
      const cluster = await startCluster({ entities, storeUrl: await url(skip) });
      const { client, store } = cluster;
      const entity = client.entity(user, USER_ID);
      const registerEmail = (ordinal: number, target = entity) =>
        target.register(EMAIL, { idempotencyKey: `${EMAIL}/${ordinal}` });
      // Load reports are not exported, and purge.test.ts shows that they expire.
      const findUserData = async () =>
        (await listAll(store, ALL_KEYS))
          .filter(({ key, value }) => !key.startsWith("report/") && containsUserData(key + value))
          .map(({ key }) => key);

      await runConcurrently(KEY_COUNT, registerEmail);
      await entity.addPendingWork();
      await entity.requestGreeting();
      await entity.addAddresses(2000);
      await waitUntil(async () => (await listAll(store, "child/")).length > 1);
      await store.put(`child/user/${USER_ID}/unreferenced`, EMAIL, ABSENT);
      // As release 0.1 stored an overflow entry.
      const ledgerKey = `ledger/user/${USER_ID}/kold`;
      await store.put(
        ledgerKey,
        JSON.stringify(["kold", Date.now(), 1, 0, "x", [0], [JSON.stringify(EMAIL)]]),
        ABSENT,
      );
      await store.put(
        `expiry/${Math.ceil(Date.now() / 3_600_000) + 25}/list`,
        JSON.stringify([ledgerKey]),
        ABSENT,
      );
      const quarantineEntry = createQuarantineEntry(USER_ID, {
        type: "user",
        scope: "entity",
        incident: "1",
      });
      await updateQuarantine(systemRuntime, store, () => ({ bans: [], expired: [quarantineEntry] }));
      await waitUntil(async () => {
        const prefixes = new Set((await findUserData()).map((key) => key.split("/")[0]));
        return ["entity", "ledger", "child", "wake", "expiry", "cluster"].every((name) => prefixes.has(name));
      });
      await waitUntil(async () => (await entity.read())!.visitCount === 1);

      await entity.erase();
      await waitUntil(async () => (await findUserData()).length === 0);
      await expect(registerEmail(1)).rejects.toMatchObject({ code: "purged" });
      expect(await client.entity(mailer, "farewells").getCount()).toBe(1);
      expect(await findUserData()).toEqual([]);

      for (const server of [...cluster.routers, ...cluster.nodes]) await server.stop();
      const backup = await exportToText(createStores(store));
      expect(containsUserData(backup)).toBe(false);
      const target = await createEmptyStore();
      await importFromText(target.stores, backup);
      const restored = (await startCluster({ entities, storeUrl: target.url })).client.entity(user, USER_ID);
      await runConcurrently(KEY_COUNT, (ordinal) =>
        expect(registerEmail(ordinal, restored)).rejects.toMatchObject({ code: "purged" }),
      );
      expect([runs.register, await restored.read()]).toEqual([KEY_COUNT, null]);
    },
  );
}
