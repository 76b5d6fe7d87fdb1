import { join } from "node:path";
import { defineConfig } from "vitest/config";

// The files are not named *.test.ts, so that `npm test` leaves them out.
export default defineConfig({
  test: {
    root: join(import.meta.dirname, "../.."),
    include: ["test/containers/*.check.ts"],
    reporters: "verbose",
    maxWorkers: 1,
    testTimeout: 300_000,
    hookTimeout: 900_000,
  },
});
