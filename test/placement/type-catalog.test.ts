import { expect, test } from "vitest";
import { encodeId } from "../../core/ids.ts";
import { defineEntity, type EntityDefinition } from "../../entity/index.ts";
import { getShardKey, getTypePlacement, mergeTypeCatalogs, parseId } from "../../placement/type-catalog.ts";
import { captureThrownError } from "../support/outcomes.ts";

const defineType = (name: string, spec: object = {}) => defineEntity({ name, initial: () => 0, ...spec });
const computeShardKey = ({ name, placement }: EntityDefinition, id: unknown) =>
  getShardKey(placement, parseId(name, placement, encodeId(id)));

const order = defineType("order");
const line = defineType("line", { id: ["orderId", "line"], shardKey: ["orderId"], root: order });
const site = defineType("site", { id: ["tenant", "region"] });

test("the shard key format is stable, because routers and nodes of different releases must agree on it", () => {
  expect(computeShardKey(order, "o1")).toBe("order/o1");
  expect(computeShardKey(site, { region: "eu", tenant: "t" })).toBe('site/["t","eu"]');
});

test("entities with equal shardKey attributes have the same shard key", () => {
  const seat = defineType("seat", { id: ["show", "seat"], shardKey: ["show"] });
  expect(computeShardKey(seat, { show: "s", seat: 1 })).toBe(computeShardKey(seat, { show: "s", seat: 2 }));
  expect(computeShardKey(seat, { show: "s", seat: 1 })).not.toBe(
    computeShardKey(seat, { show: "t", seat: 1 }),
  );
});

test("an entity has the shard key of its root, at any depth", () => {
  const note = defineType("note", { id: ["note", "orderId"], root: line });
  expect(computeShardKey(line, { orderId: "o1", line: 3 })).toBe(computeShardKey(order, "o1"));
  expect(computeShardKey(note, { orderId: "o1", note: "n" })).toBe(computeShardKey(order, "o1"));
  expect(computeShardKey(defineType("invoice", { root: order }), "o1")).toBe(computeShardKey(order, "o1"));
});

test("shardKey attributes match those of a composite root by name, in any order", () => {
  const page = defineType("page", {
    id: ["path", "region", "tenant"],
    shardKey: ["region", "tenant"],
    root: site,
  });
  expect(computeShardKey(page, { path: "/", region: "eu", tenant: "t" })).toBe(
    computeShardKey(site, { tenant: "t", region: "eu" }),
  );
});

test.for<[string, EntityDefinition, unknown]>([
  ['order takes a string as its id, not an object { "a" }', order, { a: "1" }],
  ['line takes an object { orderId, line } as its id, not "o1"', line, "o1"],
  ['not an object { "orderId" }', line, { orderId: "o" }],
  ['not an object { "extra", "line", "orderId" }', line, { orderId: "o", line: 1, extra: 1 }],
  ["line takes an object", line, '{"line":"1","orderId":"o"}'],
])("rejects an id of the wrong shape: %s", ([message, definition, id]) => {
  expect(captureThrownError(() => computeShardKey(definition, id)).message).toContain(message);
});

test.for([{ id: ["orderId", "position"] }, { shardKey: ["line"] }, { root: "line" }])(
  "a registered type cannot change to %j",
  (change) => {
    const catalog = { line: line.placement };
    expect(mergeTypeCatalogs(catalog, { ...catalog, order: order.placement })).toHaveProperty("order");
    expect(
      captureThrownError(() => mergeTypeCatalogs(catalog, { line: { ...line.placement, ...change } }))
        .message,
    ).toContain("never change");
  },
);

test("properties of Object.prototype are not types", () => {
  expect(getTypePlacement({}, "constructor")).toBeUndefined();
});
