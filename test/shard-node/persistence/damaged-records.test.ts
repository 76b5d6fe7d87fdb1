import { expect, test } from "vitest";
import { encodeEnvelope } from "../../../store/checksum.ts";
import { ABSENT, listAll } from "../../../store/store.ts";
import { counter } from "../../fixtures/counter.ts";
import { LONG_ID, wallet } from "../../fixtures/data/entities.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";

test("an unreadable record is named in the error, is not modified, and does not affect other entities", async () => {
  const cluster = await startCluster({ entities: [counter] });
  const { client, store } = cluster;
  await client.entity(counter, "good").add(1);
  const { value: validPayload } = (await store.get("entity/counter/good"))!;
  const newlineIndex = validPayload.indexOf("\n");
  const createEnvelopeWith = (payload: string) => (key: string) => encodeEnvelope(key, payload);
  const createTruncatedTo = (length: number) => (key: string) =>
    encodeEnvelope(key, validPayload).slice(0, length - validPayload.length);
  const damageCases = {
    garbage: [() => "\u0000not a record", /no checksum/],
    empty: [() => "", /no checksum/],
    "truncated-header": [createTruncatedTo(20), /checksum does not match/],
    "truncated-state": [createTruncatedTo(validPayload.length - 2), /checksum does not match/],
    "no-state": [createTruncatedTo(newlineIndex + 1), /checksum does not match/],
    "no-state-line": [createTruncatedTo(newlineIndex), /checksum does not match/],
    "changed-digit": [
      (key: string) => encodeEnvelope(key, validPayload).replace('"count":1', '"count":9'),
      /checksum does not match/,
    ],
    misplaced: [() => encodeEnvelope("entity/counter/good", validPayload), /checksum does not match/],
    "truncated-format-1": [
      () => '{"format":1,"write":"w","version":1,"ledger":[],"length":2}\n1',
      /not a valid format 1/,
    ],
    "bad-dedup-entry": [createEnvelopeWith(validPayload.replace('"dedup":[', '"dedup":[7,')), /corrupt/],
    "unknown-field": [createEnvelopeWith(validPayload.replace("{", '{"later":1,')), /unknown field/],
    "unknown-kind": [
      createEnvelopeWith(validPayload.replace("{", '{"pending":[{"kind":"later"}],')),
      /pending\.kind/,
    ],
    "newer-format": [
      (key: string) => encodeEnvelope(key, validPayload).replace("#2", "#3"),
      /format 3.*upgrade/,
    ],
    "newer-state": [createEnvelopeWith(validPayload.replace('"version":1', '"version":9')), /version 9/],
  } as const;
  const readRecords = () =>
    Promise.all(Object.keys(damageCases).map((id) => store.adapter.get(`entity/counter/${id}`)));
  for (const [id, [createText]] of Object.entries(damageCases))
    await store.adapter.put(`entity/counter/${id}`, createText(`entity/counter/${id}`), ABSENT);
  const originalRecords = await readRecords();

  for (const [id, [, expectedMessage]] of Object.entries(damageCases)) {
    const entity = client.entity(counter, id);
    const calls = [entity.add(1), entity.add(1, { idempotencyKey: "k" }), entity.remove(), entity.count()];
    for (const outcome of await Promise.allSettled(calls)) {
      expect(outcome, id).toMatchObject({ reason: { code: "unreadable", applied: "no" } });
      const { message } = (outcome as PromiseRejectedResult).reason;
      expect(message).toMatch(new RegExp(`counter(/| ")${id}"`));
      expect(message).toMatch(expectedMessage);
    }
    expect(cluster.logs).toContainEqual(
      expect.objectContaining({ level: "error", fields: expect.objectContaining({ type: "counter", id }) }),
    );
  }
  expect(await client.entity(counter, "good").add(1)).toBe(2);

  await cluster.addNode();
  await cluster.nodes[0]!.stop();
  expect(cluster.logs.filter(({ level }) => level === "warn")).toEqual([]);
  expect(await client.entity(counter, "good").add(1)).toBe(3);
  expect(await readRecords()).toEqual(originalRecords);
});

test("log lines about unreadable records are rate limited", async () => {
  const { client, store, logs } = await startCluster({ entities: [counter] });
  await runConcurrently(100, (id) => store.put(`entity/counter/${id}`, "?", ABSENT));
  for (let round = 0; round < 5; round++)
    await Promise.allSettled(createSequence(100).map((id) => client.entity(counter, `${id}`).add(1)));
  const errors = logs.filter(({ level }) => level === "error");
  expect(errors.length).toBeGreaterThan(0);
  expect(errors.length).toBeLessThanOrEqual(40);
});

test("a damaged pending-work index entry still activates its entity, and is rewritten", async () => {
  const cluster = await startCluster({ entities: [wallet] });
  const { client, store } = cluster;
  for (const id of ["short", LONG_ID]) await client.entity(wallet, id).plan();
  await cluster.nodes[0]!.stop();
  const entries = await listAll(store, "wake/");
  expect(entries).toHaveLength(2);
  for (const { key, revision } of entries) await store.adapter.put(key, "damaged", revision);

  await cluster.addNode();
  const readIndex = async () => (await listAll(store, "wake/")).map(({ key, value }) => [key, value]);
  await expect.poll(readIndex, { timeout: 30_000 }).toEqual(entries.map(({ key, value }) => [key, value]));
});

test("if the record of an active entity is damaged, its next write fails with unreadable", async () => {
  const { client, store } = await startCluster({ entities: [counter] });
  await client.entity(counter, "a").add(1);
  await store.adapter.put("entity/counter/a", "damaged", (await store.get("entity/counter/a"))!.revision);
  await expect(client.entity(counter, "a").add(1)).rejects.toMatchObject({ code: "unreadable" });
  expect(await store.adapter.get("entity/counter/a")).toMatchObject({ value: "damaged" });
});
