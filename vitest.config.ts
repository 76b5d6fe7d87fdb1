import { join } from "node:path";
import { defineConfig } from "vitest/config";

// Every child process and worker thread inherits this. It also caches type stripping, which each SQLite writer thread repeats.
process.env.NODE_COMPILE_CACHE ??= join(import.meta.dirname, ".cache/compile");

const ALL_TESTS = "test/**/*.test.ts";
/** Tests that spawn processes or need a store server. */
const END_TO_END_TESTS = "test/{e2e,chaos}/**/*.test.ts";
/** A file that changes or measures its process (clock, heap, tracer, environment) gets a process of its own. */
const ISOLATED_TESTS = "test/**/*.isolated.test.ts";
const ISOLATED_END_TO_END_TESTS = "test/e2e/**/*.isolated.test.ts";

const commonOptions = {
  testTimeout: 60_000,
  hookTimeout: 60_000,
  // A long diff would push the other failures out of a CI log.
  diff: { truncateThreshold: 40 },
};
const unitOptions = { ...commonOptions, maxWorkers: 2, sequence: { groupOrder: 0 } };
// These mostly wait for leases, elections and timeouts, so 2 cores support a third worker.
// With 4, the files that start many processes can overlap and exceed their timeouts on a loaded machine.
const endToEndOptions = {
  ...commonOptions,
  maxWorkers: 3,
  sequence: { groupOrder: 1 },
  globalSetup: "test/support/global-setup.ts",
};

export default defineConfig({
  test: {
    // With `isolate: false`, the files of one worker share its module cache.
    projects: [
      {
        test: {
          ...unitOptions,
          name: "unit",
          isolate: false,
          include: [ALL_TESTS],
          exclude: [END_TO_END_TESTS, ISOLATED_TESTS],
        },
      },
      {
        test: {
          ...unitOptions,
          name: "unit-isolated",
          include: [ISOLATED_TESTS],
          exclude: [END_TO_END_TESTS],
        },
      },
      {
        test: {
          ...endToEndOptions,
          name: "e2e",
          isolate: false,
          include: [END_TO_END_TESTS],
          exclude: [ISOLATED_TESTS],
        },
      },
      { test: { ...endToEndOptions, name: "e2e-isolated", include: [ISOLATED_END_TO_END_TESTS] } },
    ],
  },
});
