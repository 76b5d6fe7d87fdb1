import { expect, expectTypeOf, test } from "vitest";
import { z } from "zod";
import { defineError, RetryableError } from "../../entity/index.ts";
import { SEAT_TAKEN_CAUSE, SeatTaken } from "../fixtures/booking.ts";

test("is narrows an error to the schema's output, and matches no other error", () => {
  const error: unknown = new SeatTaken({ seat: "1A", alternatives: ["1B"] });
  if (!SeatTaken.is(error)) return expect.unreachable();
  expectTypeOf(error.cause.alternatives).toEqualTypeOf<string[]>();
  expect(error.cause).toEqual(SEAT_TAKEN_CAUSE);
  const SoldOut = defineError("SoldOut");
  const undeclared = { code: "rejected", cause: SEAT_TAKEN_CAUSE, errorId: "1" };
  expect([new SoldOut(), undeclared, new Error("SeatTaken"), null].filter(SeatTaken.is)).toEqual([]);
  expect(new SoldOut({}, "no seats").cause).toEqual({ name: "SoldOut", message: "no seats" });
});

test("invalid data is a type error and throws a TypeError", () => {
  // @ts-expect-error: seat is a number.
  expect(() => new SeatTaken({ seat: 1, alternatives: [] })).toThrow(/data of SeatTaken is not valid: seat:/);
  // @ts-expect-error: the data is missing.
  expect(() => new SeatTaken()).toThrow(TypeError);
  // @ts-expect-error: name is reserved.
  const Taken = defineError("Taken", z.object({ name: z.string() }));
  expect(() => new Taken({ name: "a" } as never)).toThrow('the data of Taken has the reserved field "name"');
  const Late = defineError("Late", z.object({ at: z.number().refine(async () => true) }));
  expect(() => new Late({ at: 1 })).toThrow("the schema of Late must be synchronous");
});

test("an invalid name, schema or retryAfterMs is refused", () => {
  expect(() => defineError("seat taken")).toThrow('got "seat taken"');
  expect(() => defineError("Taken", {} as never)).toThrow("must be a Standard Schema; got an object");
  expect(() => new RetryableError("later", { retryAfterMs: NaN })).toThrow("got NaN");
});
