import { beforeAll, expect, test } from "vitest";
import { runCli } from "../../support/cli.ts";
import { readProjectFile } from "./project-files.ts";

const VARIABLE = /SHARDLING_[A-Z_]+/g;
const VARIABLE_OR_FLAG = /SHARDLING_[A-Z_]+|(?<![\w-])--[a-z][a-z-]+/g;
let knownNames: string[];

beforeAll(async () => {
  const results = await Promise.all(
    ["node", "router", "call", "dev"].map((command) => runCli([command, "--help"])),
  );
  knownNames = results.flatMap(({ stdout }) => stdout.match(VARIABLE_OR_FLAG)!);
});

const findUnknownNames = (text: string, pattern: RegExp) =>
  text.match(pattern)!.filter((name) => !knownNames.includes(name));

test.for(["docs/configuration.md", "docs/security.md"])(
  "%s names only flags and variables that exist",
  (path) => expect(findUnknownNames(readProjectFile(path), VARIABLE_OR_FLAG)).toEqual([]),
);

test.for(["Dockerfile", "docker-compose.yml", "deploy/kubernetes.yaml"])(
  "%s names only variables that exist",
  (path) => expect(findUnknownNames(readProjectFile(path), VARIABLE)).toEqual([]),
);

test("deploy/kubernetes.yaml passes shardling only flags that exist", () => {
  const commands = readProjectFile("deploy/kubernetes.yaml").match(/args: \[shardling,.*/g)!;
  expect(findUnknownNames(commands.join("\n"), VARIABLE_OR_FLAG)).toEqual([]);
});
