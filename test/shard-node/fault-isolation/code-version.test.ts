import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { hashModuleGraph, hashProgram } from "../../../shard-node/fault-isolation/code-version.ts";
import { createTempDirectory } from "../../support/subprocess.ts";

const IMPORTED_FILES = {
  "app.ts": 'import { a } from "./a.js";\nexport * from "./lib";\nimport "fees";\nimport "absent";',
  "a.ts": 'import "./app.ts";\nconst b = await import("./b.cjs");',
  "b.cjs": 'require("./rates.json");',
  "rates.json": "{}",
  "lib/index.ts": "",
  "node_modules/fees/package.json": '{"name":"fees","version":"1.0.0"}',
};

function hashProject(overrides: Record<string, string> = {}): string {
  const directory = createTempDirectory();
  const files = { ...IMPORTED_FILES, "node_modules/fees/index.js": "", ...overrides };
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), source);
  }
  return hashModuleGraph(join(directory, "app.ts"));
}

test("the version of a module depends on each file that it imports, and not on its directory or other files", () => {
  const version = hashProject();
  expect(hashProject({ "notes.ts": "" })).toBe(version);
  for (const [name, source] of Object.entries(IMPORTED_FILES))
    expect(hashProject({ [name]: `${source} ` }), name).not.toBe(version);
});

test("the version of a program depends on the source of its handlers", () => {
  const hashHandler = (add: () => number) =>
    hashProgram([defineEntity({ name: "counter", initial: () => ({}), commands: { add } })]);
  expect(hashHandler(() => 1)).toBe(hashHandler(() => 1));
  expect(hashHandler(() => 1)).not.toBe(hashHandler(() => 2));
});
