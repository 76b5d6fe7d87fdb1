import { expect, test } from "vitest";
import { createTempDirectory, runNodeJs } from "../support/subprocess.ts";

const checkImports = (files: Record<string, string>) =>
  runNodeJs(["scripts/check-imports.ts", createTempDirectory(files)]);

const VALID_FILES = {
  "core/valid.ts": 'import "node:fs";\nimport "./other.ts";',
  "store/nats/valid.ts": 'import { a } from "../../core/a.ts";',
  "router/valid.ts": 'import { a } from "../cluster/a.ts";',
  "examples/valid.ts": 'import { connect } from "shardling/client";',
  "bench/valid.ts": 'import "../examples/a.ts";\nawait import("../test/support/nats.ts");',
  "bench/planner.ts": 'import { plan } from "../placement/planner.ts";',
  "test/valid.ts": 'import "../cli/main.ts";',
};
const LAYER_VIOLATIONS = {
  "core/static.ts": 'import {\n  a,\n} from "../store/a.ts";',
  "client/type.ts": 'import type { A } from "../cluster/a.ts";',
  "rpc/dynamic.ts": 'await import("../store/a.ts");',
  "router/re-export.ts": 'export { a } from "../shard-node/a.ts";',
  "shard-node/nested/side-effect.ts": 'import "../../client/a.ts";',
  "shard-node/by-name.ts": 'import "shardling/client";',
  "entity/wire.ts": 'import { a } from "#wire";',
  "examples/private.ts": 'import "../dist/core/values.js";',
  "bench/private.ts": 'import "../placement/ring.ts";',
  "bench/harness.ts": 'import "../test/harness/in-process-cluster.ts";',
  "unlisted/a.ts": "",
};

test("accepts imports from lower layers", async () => {
  expect(await checkImports(VALID_FILES)).toMatchObject({
    code: 0,
    stdout: "6 files, 0 layer violations, 0 import cycles\n",
  });
});

test("exits with 1, and lists each file that violates a layer rule", async () => {
  const { code, stdout } = await checkImports({ ...VALID_FILES, ...LAYER_VIOLATIONS });
  expect(code).toBe(1);
  expect(stdout.match(/^\S+\.ts/gm)?.sort()).toEqual(Object.keys(LAYER_VIOLATIONS).sort());
});

test("reports a cycle through a type-only import, but not 2 paths to the same file", async () => {
  const { code, stdout } = await checkImports({
    "core/a.ts": 'import "./b.ts";\nimport "./shared.ts";',
    "core/b.ts": 'import "./c.ts";\nimport "./shared.ts";',
    "core/c.ts": 'import type { A } from "./a.ts";',
    "core/shared.ts": "",
  });
  expect(code).toBe(1);
  expect(stdout.trimEnd().split("\n")).toEqual([
    "core/a.ts -> core/b.ts -> core/c.ts -> core/a.ts: import cycle",
    "4 files, 0 layer violations, 1 import cycles",
  ]);
});
