/** Runs 1 test file against the built package under each test runner but vitest, which runs test/testing/. */
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, REPOSITORY_ROOT, runNodeJs } from "../../support/subprocess.ts";

const IMPORTS = {
  "{ connect }": "node:net",
  "{ once }": "node:events",
  assert: "node:assert/strict",
  "{ defineEntity, defineError }": "shardling",
  "{ createTestCluster }": "shardling/testing",
};

const TEST_SOURCE = `
  const Full = defineError("Full");
  const cart = defineEntity({
    name: "cart",
    initial: () => ({}),
    commands: {
      put(ctx, value) {
        ctx.state = structuredClone(value);
        ctx.schedule("expiry", { method: "crash", afterMs: 1000 });
      },
      refuse() { throw new Full({ limit: 3 }); },
      crash(ctx) { ctx.state.missing.length; },
      dial: () => once(connect({ path: "missing.sock" }), "connect"),
    },
    queries: { get: (ctx) => ctx.state },
  });

  test("the test cluster", async () => {
    await using cluster = await createTestCluster({ entities: [cart], nodeCount: 2 });
    const entity = cluster.client.entity(cart, "a");
    const value = { items: ["tea"], at: new Date(0), prices: new Map([["tea", 3n]]) };
    await entity.put(value);
    await cluster.restart();
    assert.deepEqual(await entity.get(), value);
    await assert.rejects(entity.refuse(), (error) => Full.is(error) && error.cause.limit === 3);
    await assert.rejects(entity.dial(), { code: "unavailable", message: /threw: connect ENOENT/ });
    await assert.rejects(cluster.advance(1000), (error) => /TypeError.*\\n.*cart\\.test/.test(error.cause.stack));
  });`;

const formatImports = (format: (names: string, specifier: string) => string) =>
  Object.entries(IMPORTS)
    .map(([names, specifier]) => format(names, specifier))
    .join("\n");
const ES_MODULE_SOURCE =
  formatImports((names, specifier) => `import ${names} from "${specifier}";`) + TEST_SOURCE;
const COMMONJS_SOURCE =
  formatImports((names, specifier) => `const ${names} = require("${specifier}");`) + TEST_SOURCE;

function createProject(contentsByPath: Record<string, string>): string {
  const directory = createTempDirectory({ ...contentsByPath, "node_modules/.keep": "" });
  symlinkSync(REPOSITORY_ROOT, join(directory, "node_modules/shardling"));
  return directory;
}

test("the test cluster works under node:test", async () => {
  const cwd = createProject({ "cart.test.mjs": `import { test } from "node:test";\n${ES_MODULE_SOURCE}` });
  expect(await runNodeJs(["--test", "--test-isolation=none", "--test-reporter=tap"], { cwd })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("# pass 1\n"),
  });
});

test("the test cluster works under Jest, from an ES module and from CommonJS", async () => {
  const jest = {
    transform: {},
    testMatch: ["**/*.test.?js"],
    testTimeout: 40_000,
    cacheDirectory: "<rootDir>/cache",
  };
  const cwd = createProject({
    "package.json": JSON.stringify({ jest }),
    "cart.test.mjs": ES_MODULE_SOURCE,
    "cart.test.cjs": COMMONJS_SOURCE,
  });
  const jestPath = join(REPOSITORY_ROOT, "node_modules/jest/bin/jest.js");
  const args = ["--experimental-vm-modules", jestPath, "--runInBand", "--no-watchman", "--no-colors"];
  const { code, stderr } = await runNodeJs(args, { cwd });
  expect(stderr).toMatch(/Tests: +2 passed, 2 total/);
  expect(code).toBe(0);
});
