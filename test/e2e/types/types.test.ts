import { expect, test } from "vitest";
import { runNodeJs } from "../../support/subprocess.ts";

test("the type tests compile, and each @ts-expect-error suppresses an error", async () => {
  expect(await runNodeJs(["node_modules/typescript/bin/tsc", "-p", "test/e2e/types"])).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
});
