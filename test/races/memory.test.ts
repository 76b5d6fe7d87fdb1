import { expect } from "vitest";
import { createArray } from "../support/create-array.ts";
import { testRace } from "./race-scenario.ts";

testRace(
  "senders fill the memory of a node while their target is not activated",
  async (scenario) => {
    const senders = createArray<any>(30, (index) =>
      scenario.cluster.client.entity(scenario.definition, `sender${index}`),
    );
    await Promise.all(senders.map((sender) => sender.sendAdd("x")));
    await scenario.sleep(30_000);
    expect(scenario.readStoredList().items).toHaveLength(senders.length);
  },
  { nodeNames: ["a"], maxMemoryBytes: 10_000 },
);
