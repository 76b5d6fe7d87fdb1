import { expect, test } from "vitest";
import { formatCliError } from "../../cli/format-error.ts";
import { createTestCluster } from "../../testing/index.ts";
import { booking, SEAT_TAKEN_CAUSE } from "../fixtures/booking.ts";

test("the CLI prints a declared error's data, and an undeclared error's id and stack", async () => {
  await using cluster = await createTestCluster({ entities: [booking] });
  const entity = cluster.client.entity(booking, "a");
  expect(await entity.reserve().catch(formatCliError)).toBe(
    `error: reserve on booking "a" threw: SeatTaken\ncause: ${JSON.stringify(SEAT_TAKEN_CAUSE)}\n`,
  );
  expect(await entity.crash().catch(formatCliError)).toMatch(
    /^error: crash on booking "a" threw: .* \(error id \w{12}\)\nTypeError: .*\n +at .*booking\.ts/,
  );
});
