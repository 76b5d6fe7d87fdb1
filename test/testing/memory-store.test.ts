import { describe } from "vitest";
import { systemRuntime } from "../../core/runtime.ts";
import { MemoryDatabase, MemoryStore } from "../../testing/memory-store.ts";
import { defineStoreContractTests } from "../store/contract/store-contract.ts";

describe("the in-memory store", () => {
  const database = new MemoryDatabase();
  defineStoreContractTests(() => new MemoryStore(systemRuntime, database));
});
