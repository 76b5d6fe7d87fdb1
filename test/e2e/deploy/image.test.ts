import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { CLI } from "../../../examples/local-cluster.ts";
import { expectOneLineError } from "../../support/cli.ts";
import { createTempDirectory, REPOSITORY_ROOT, runNodeJs } from "../../support/subprocess.ts";
import { getDocumentedBlocks, readProjectFile } from "./project-files.ts";

const finalStage = readProjectFile("Dockerfile")
  .split(/^(?=FROM )/m)
  .at(-1)!;
const [derivedImage, standaloneImage] = getDocumentedBlocks("dockerfile");

describe.for([
  ["the project's image", finalStage],
  ["the documented derived image", finalStage + derivedImage],
  ["the documented standalone image", standaloneImage],
])("%s", ([, dockerfile]) => {
  const getLastValue = (pattern: RegExp) => dockerfile.match(pattern)?.at(-1);

  test("runs on the Node.js version in package.json", () => {
    const { engines } = JSON.parse(readProjectFile("package.json"));
    expect(`>=${getLastValue(/(?<=^FROM node:)\d+/gm)}`).toBe(engines.node);
  });

  test("with no --store, exits with an error and writes no file", async () => {
    const cwd = createTempDirectory();
    const env = { SHARDLING_STORE: getLastValue(/(?<=^ENV SHARDLING_STORE=")[^"]*/gm) };
    const result = await runNodeJs([CLI, "node", join(REPOSITORY_ROOT, "examples/bank/entities.ts")], {
      cwd,
      env,
    });
    expectOneLineError(result, "no store is set");
    expect(readdirSync(cwd)).toEqual([]);
  });
});
