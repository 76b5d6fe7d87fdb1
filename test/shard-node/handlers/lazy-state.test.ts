import { inspect } from "node:util";
import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { decodeValue, encodeValue } from "../../../core/codec/value-codec.ts";
import { defineEntity } from "../../../entity/index.ts";
import { encodeFields, LazyState, type StateLayout } from "../../../shard-node/handlers/lazy-state.ts";
import { createTestCluster } from "../../../testing/index.ts";

const createItems = (count: number) =>
  Array.from({ length: count }, (_, index) => ({ index, note: "é😀\n" }));
const createState = () => ({ count: 1, items: createItems(60), text: "x".repeat(300), small: { a: [1] } });
const createLazyState = () => new LazyState(encodeFields(createState(), undefined)!);

/** Returns the first layout, and that after each of `count` commands that read every field. */
function runFullReads(count: number, hasOtherReader = false): StateLayout[] {
  const layouts = [encodeFields(createState(), undefined)!];
  while (layouts.length <= count) {
    const lazyState = new LazyState(layouts.at(-1)!);
    layouts.push(encodeFields({ ...lazyState.value }, lazyState, hasOtherReader)!);
  }
  return layouts;
}

const name = fc.constantFrom("count", "items", "text", "small", "other", "__proto__", "7");
const createValue = fc.constantFrom(
  () => 5,
  () => undefined,
  () => createItems(30),
  () => new Date(0),
);
const defineField = (state, field, value) =>
  Object.defineProperty(state, field, { value, enumerable: true, writable: true, configurable: true });
const readField = (state, field) => (Object.hasOwn(state, field) ? state[field] : 0);
const operation = fc.oneof(
  name.map((field) => (state) => (delete state[field], state)),
  name.map((field) => (state) => (readField(state, field)?.push?.(1), state)),
  fc.tuple(name, createValue).map(
    ([field, create]) =>
      (state) =>
        defineField(state, field, create()),
  ),
  fc.tuple(name, createValue).map(
    ([field, create]) =>
      (state) => (Object.hasOwn(state, field) && (state[field] = create()), state),
  ),
  fc.tuple(name, name).map(
    ([to, from]) =>
      (state) =>
        defineField(state, to, readField(state, from)),
  ),
  fc.constantFrom(
    (state) => ({ ...state }),
    (state) => structuredClone(state),
    (state) => ((Object.create(state).items = []), state),
    (state) => ((Object.defineProperties({}, Object.getOwnPropertyDescriptors(state)).text = ""), state),
    (state) => defineField(state, "self", state),
  ),
);

test("any sequence of commands gives the encoding that decoding the whole state gives", async () => {
  await fc.assert(
    fc.property(
      fc.array(fc.array(operation, { maxLength: 3 }), { maxLength: 5 }),
      fc.nat(17),
      (commands, readCount) => {
        let layout: StateLayout | undefined = runFullReads(readCount).at(-1)!;
        let text = layout!.text;
        for (const operations of commands) {
          const runCommand = (state) => operations.reduce((current, apply) => apply(current), state);
          const encodeOrFail = (encode: () => string) => {
            try {
              return encode();
            } catch (error) {
              return error.message;
            }
          };
          const expected = encodeOrFail(() => encodeValue(runCommand(decodeValue(text)), "state"));
          const lazyState = layout && new LazyState(layout);
          const state = runCommand(lazyState?.value ?? decodeValue(text));
          layout = encodeFields(state, lazyState);
          text = layout?.text ?? encodeOrFail(() => encodeValue(state, "state"));
          expect(text).toBe(expected);
          if (text.startsWith("state")) return;
        }
      },
    ),
    { seed: 21, numRuns: 600 },
  );
});

test("a field that the handler does not read is not decoded", () => {
  const lazyState = createLazyState();
  using parse = vi.spyOn(JSON, "parse");
  Object.assign(lazyState.value, { count: 2 });
  expect(encodeFields(lazyState.value, lazyState)!.text).toBe(JSON.stringify({ ...createState(), count: 2 }));
  expect(parse).not.toHaveBeenCalled();
});

test("an encoded state releases the objects of a large field, and can still be read", () => {
  const lazyState = createLazyState();
  const state = lazyState.value as ReturnType<typeof createState>;
  const { items } = state;
  items[3].index = -1;
  expect(state.items).toBe(items);
  encodeFields(state, lazyState);
  expect(state.items).not.toBe(items);
  expect(state).toEqual({ ...createState(), items });
});

test("encoding a replacement state leaves the fields of the original unchanged", () => {
  const lazyState = createLazyState();
  const { items } = lazyState.value as ReturnType<typeof createState>;
  encodeFields({ items: items.toReversed(), text: "y".repeat(300) }, lazyState);
  expect(lazyState.value).toEqual(createState());
});

test("after 8 commands that read every field, only every 8th gets lazy fields, until one leaves a field unread", () => {
  const layouts = runFullReads(24);
  const lazyIndexes = [...layouts.keys()].filter((index) => layouts[index].largeFields.length > 0);
  expect(lazyIndexes).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 16, 24]);
  const lazyState = new LazyState(layouts[24]);
  expect(encodeFields(lazyState.value, lazyState)).toEqual(layouts[0]);
});

test("a state that index functions also read keeps its lazy fields", () => {
  expect(runFullReads(12, true).at(-1)!.largeFields).toHaveLength(2);
});

test("a state without lazy fields is checked for its size", () => {
  const lazyState = new LazyState(runFullReads(10).at(-1)!);
  expect(() => encodeFields({ text: "x".repeat(600_000) }, lazyState)).toThrow("the limit is");
});

test("a lazy state prints, compares and freezes like a plain one", () => {
  expect(inspect(createLazyState().value)).toBe(inspect(createState()));
  expect(createLazyState().value).toStrictEqual(createState());
  expect(Object.assign(Object.seal(createLazyState().value), { text: "" }).text).toBe("");
  expect(Object.freeze(createLazyState().value)).toEqual(createState());
});

test("a throw or an unstorable value leaves a large state unchanged", async () => {
  const cart = defineEntity({
    name: "cart",
    initial: createState,
    commands: {
      increment: (ctx) => ++ctx.state.count,
      getState: (ctx) => ctx.state,
      pushAndThrow(ctx) {
        ctx.state.items.push({ index: -1, note: "" });
        throw new Error("declined");
      },
      storeFunction: (ctx) => void (ctx.state.items[2].note = () => {}),
      storeSymbolKey: (ctx) => void (ctx.state[Symbol("key")] = 1),
      grow: (ctx) => void (ctx.state.small = "x".repeat(600_000)),
    },
  });
  await using cluster = await createTestCluster({ entities: [cart] });
  const reference = cluster.client.entity(cart, "a");
  await reference.increment();
  await reference.increment();
  await expect(reference.pushAndThrow()).rejects.toThrow("declined");
  await expect(reference.storeFunction()).rejects.toThrow("state.items[2].note is a function");
  await expect(reference.storeSymbolKey()).rejects.toThrow("has a symbol as a key");
  await expect(reference.grow()).rejects.toMatchObject({ code: "too_large" });
  expect(await reference.increment()).toBe(4);
  expect(await reference.getState()).toEqual({ ...createState(), count: 4 });
});
