/** For any input, each decoder returns a valid value or throws a `ShardlingError` that contains no secret. */
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue } from "../../core/codec/value-codec.ts";
import { ShardlingError } from "../../core/errors.ts";
import { encodeId } from "../../core/ids.ts";
import { parseId } from "../../placement/type-catalog.ts";
import { decodeEnvelope, encodeEnvelope } from "../../store/checksum.ts";
import { parseNatsUrl } from "../../store/nats/url.ts";
import { decodeEntityRecord, encodeEntityRecord } from "../../store/records/entity-record.ts";
import { parseAddress } from "../../transport/address.ts";
import { TokenList } from "../../transport/auth/tokens.ts";
import { line } from "../fixtures/counter.ts";
import {
  arbitraryCompositeId,
  arbitraryEncodedValue,
  FUZZ_OPTIONS,
  mixWithInvalidText,
} from "../support/corrupted-input.ts";

/** Calls `assertValid` on each decoded value, and asserts that some inputs were decoded and some rejected. */
async function fuzzDecoder<Value>(
  inputs: fc.Arbitrary<string>,
  decode: (input: string) => Value,
  assertValid: (value: Value, input: string) => void,
) {
  const outcomes = new Set<string>();
  const property = fc.property(inputs, (input) => {
    let value: Value;
    try {
      value = decode(input);
    } catch (error) {
      expect(error).toBeInstanceOf(ShardlingError);
      expect((error as Error).message).not.toMatch(/secret/);
      return void outcomes.add("rejected");
    }
    outcomes.add("decoded");
    assertValid(value, input);
  });
  await fc.assert(property, FUZZ_OPTIONS);
  expect(outcomes.size).toBe(2);
}

test("addresses", async () => {
  const addresses = fc.tuple(
    fc.oneof(
      fc.domain(),
      fc.ipV4(),
      fc.ipV6().map((ip) => `[${ip}]`),
    ),
    fc.nat(70_000),
  );
  await fuzzDecoder(
    mixWithInvalidText(addresses.map((parts) => parts.join(":"))),
    parseAddress,
    ({ host, port }, input) => {
      expect(input).toMatch(/^[\w.:[\]-]+$/);
      expect([input.slice(0, host.length), Number(input.slice(host.length + 1))]).toEqual([host, port]);
      expect(port).toBeLessThan(65_536);
    },
  );
});

test("NATS URLs", async () => {
  const urls = fc.constantFrom(
    "nats://me:secret@a:1,[::1]?replicas=3&tls=true",
    "nats://:secret@a?creds=%2Fx",
  );
  await fuzzDecoder(mixWithInvalidText(urls), parseNatsUrl, ({ addresses, replicas = 1 }) => {
    for (const { port } of addresses) expect(port > 0 && port < 65_536).toBe(true);
    expect([1, 2, 3, 4, 5]).toContain(replicas);
  });
});

test("token lists", async () => {
  const validList = fc.constant("peer peer-secret-0123456789\nclient client-secret-0123456789 app");
  await fuzzDecoder(
    mixWithInvalidText(validList),
    (input) => new TokenList(input),
    (tokens) => {
      expect(tokens.findGrant(tokens.getPeerToken())?.permissions).toContain("peer");
      expect(tokens.findGrant("client-secret-0123456789")?.permissions ?? ["client"]).toEqual(["client"]);
    },
  );
});

test("ids", async () => {
  const parseLineId = (id: string) => parseId("line", line.placement, { id, composite: true });
  await fuzzDecoder(mixWithInvalidText(arbitraryCompositeId), parseLineId, (id) => {
    expect(Object.keys(id)).toEqual(["line", "order"]);
    expect(parseLineId(encodeId(id).id)).toEqual(id);
  });
});

test("records, and the values in them", async () => {
  const records = arbitraryEncodedValue.map((state) =>
    encodeEntityRecord("id", { writeId: "w", stateVersion: 1, state, spilledUntil: 0 }, "[]"),
  );
  await fuzzDecoder(
    mixWithInvalidText(records),
    (input) => decodeEntityRecord(input, "the record"),
    ({ state }, input) => {
      expect(state).toBe(input.includes("\n") ? input.slice(input.indexOf("\n") + 1) : undefined);
      decodeValue(state ?? "");
    },
  );
  await fc.assert(
    fc.property(records, fc.nat(), (record, length) => {
      const text = encodeEnvelope("key", record);
      expect(decodeEnvelope("key", text)).toBe(record);
      expect(decodeEnvelope("key", text.slice(0, length % text.length))).toBeUndefined();
    }),
    FUZZ_OPTIONS,
  );
});
