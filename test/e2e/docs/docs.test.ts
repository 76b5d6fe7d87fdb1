import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join, posix } from "node:path";
import { describe, expect, test } from "vitest";
import { decodeEnvelope } from "../../../store/checksum.ts";
import { decodeEntityRecord } from "../../../store/records/entity-record.ts";
import { clock } from "../../fixtures/clock.ts";
import { startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { createTempDirectory, REPOSITORY_ROOT, runNodeJs } from "../../support/subprocess.ts";
import {
  getAnchors,
  getCodeBlocks,
  getCodeSpans,
  getSection,
  getTableRows,
  PAGES,
  readRepositoryFile,
  removeCodeBlocks,
} from "./markdown.ts";

const existsInRepository = (path: string) => existsSync(join(REPOSITORY_ROOT, path));

describe("examples", () => {
  /** An example that starts with `// NAME.ts` gets that name, so the pages of its directory can import it. */
  const examples = PAGES.flatMap((page) =>
    getCodeBlocks(readRepositoryFile(page), "ts").map((code, index) => {
      const name = /^\/\/ ([\w.-]+\.ts)\n/.exec(code)?.[1] ?? `${posix.basename(page)}-${index + 1}.ts`;
      return [posix.join(posix.dirname(page), name), code];
    }),
  );

  function createProject(): string {
    const compilerOptions = {
      strict: true,
      module: "nodenext",
      types: ["node"],
      allowImportingTsExtensions: true,
      erasableSyntaxOnly: true,
      verbatimModuleSyntax: true,
      skipLibCheck: true,
      noEmit: true,
    };
    const directory = createTempDirectory({
      ...Object.fromEntries(examples),
      "package.json": '{ "type": "module" }',
      "tsconfig.json": JSON.stringify({ compilerOptions }),
      "node_modules/.keep": "",
    });
    symlinkSync(REPOSITORY_ROOT, join(directory, "node_modules/shardling"));
    for (const name of ["zod", "@types"])
      symlinkSync(join(REPOSITORY_ROOT, "node_modules", name), join(directory, "node_modules", name));
    return directory;
  }

  test("have distinct file names", () => {
    expect(new Set(examples.map(([path]) => path)).size).toBe(examples.length);
  });

  test("compile against the package", async () => {
    const tscPath = join(REPOSITORY_ROOT, "node_modules/typescript/bin/tsc");
    expect(await runNodeJs([tscPath], { cwd: createProject() })).toEqual({ code: 0, stdout: "", stderr: "" });
  });

  test("that are tests pass on plain Node.js", async () => {
    const testCount = examples.flatMap(([, code]) => code.match(/^test\(/gm) ?? []).length;
    const args = ["--test", "--test-isolation=none", "--test-reporter=tap", "docs/*.test.ts"];
    expect(testCount).toBeGreaterThanOrEqual(4);
    expect(await runNodeJs(args, { cwd: createProject() })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`# pass ${testCount}\n`),
    });
  });

  test("of a server inside a program prints its documented output and exits", async () => {
    expect(await runNodeJs(["docs/embedded.ts"], { cwd: createProject() })).toMatchObject({
      code: 0,
      stdout: "5\n",
    });
  });

  test("of a server runs after it is bundled with the documented command", async () => {
    const cwd = join(createProject(), "docs");
    const command = getCodeBlocks(readRepositoryFile("docs/getting-started.md"), "sh").find((code) =>
      code.startsWith("npx esbuild "),
    )!;
    const esbuildPath = join(REPOSITORY_ROOT, "node_modules/.bin/esbuild");
    execFileSync(esbuildPath, command.trim().split(" ").slice(2), { cwd, stdio: "pipe" });
    rmSync(join(cwd, "account.ts"));
    expect(await runNodeJs(["dist/server.js"], { cwd })).toMatchObject({ code: 0, stdout: "5\n" });
  });
});

describe.for(PAGES)("%s", (page) => {
  const markdown = readRepositoryFile(page);

  test("links only to files and headings that exist", () => {
    const targets = [...removeCodeBlocks(markdown).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(
      ([, url]) => url,
    );
    const brokenTargets = targets.filter((target) => {
      const [relativePath, anchor] = target.split("#");
      const path = relativePath === "" ? page : posix.join(posix.dirname(page), relativePath);
      if (!existsInRepository(path)) return true;
      return anchor !== undefined && !getAnchors(readRepositoryFile(path)).includes(anchor);
    });
    expect(brokenTargets).toEqual([]);
  });

  test("names only repository paths and npm scripts that exist", () => {
    const filePaths =
      markdown.match(/(?<![\w./-])[\w-]+(\/[\w.-]+)+\.(tsx?|md|ya?ml|conf|proto|svg)\b/g) ?? [];
    // Store key prefixes also end in a slash, so a directory must start with a top-level directory's name.
    const topLevelNames = readdirSync(REPOSITORY_ROOT);
    const directoryPaths = getCodeSpans(removeCodeBlocks(markdown)).filter(
      (code) => /^([\w-]+\/)+$/.test(code) && topLevelNames.includes(code.split("/")[0]),
    );
    expect([...filePaths, ...directoryPaths].filter((path) => !existsInRepository(path))).toEqual([]);

    const { scripts } = JSON.parse(readRepositoryFile("package.json"));
    const scriptNames = markdown.match(/(?<=npm run )[\w:-]+/g) ?? [];
    expect(scriptNames.filter((name) => !Object.hasOwn(scripts, name))).toEqual([]);
  });
});

describe("stored-format.md", () => {
  const markdown = readRepositoryFile("docs/stored-format.md");
  const getRows = (heading: string) => getTableRows(getSection(markdown, heading));
  const listFirstColumn = (heading: string) => getRows(heading).flatMap(([names]) => names);
  const listNamesInRow = (heading: string, rowName: string) =>
    getRows(heading)
      .find(([names]) => names.includes(rowName))!
      .slice(1)
      .flat();

  test("has a sample that is a valid record", () => {
    const payload = decodeEnvelope("entity/account/alice", getCodeBlocks(markdown, "")[0].trimEnd());
    expect(decodeEntityRecord(payload!, "the sample").state).toBe('{"balance":10}');
  });

  test("lists each stored key, and each stored field in the table of its record", async () => {
    const cluster = await startFastForwardCluster({ entities: [clock] });
    const { client, database, records } = cluster;
    const keys = new Set(records.listKeys(""));
    database.onWrite((key) => keys.add(key));
    await client.entity(clock, "a").set({ cron: "@daily" });
    await client.entity(clock, "b").remove(undefined, { idempotencyKey: "k" });
    await cluster.replaceNode();
    await cluster.advance(60_000);

    // An uppercase word is a placeholder for 1 segment of the key.
    const keyPatterns = listFirstColumn("Keys").map(
      (key) => new RegExp(`^${key.replace(/[A-Z]+/g, "[^/]+")}$`),
    );
    expect([...keys].filter((key) => !keyPatterns.some((pattern) => pattern.test(key)))).toEqual([]);

    const header = JSON.parse(records.readRawEntity("clock", "a")!.value.split("\n")[0]);
    const table = JSON.parse(database.read("cluster/table")!.value);
    const member = JSON.parse(database.list("member/", 1).entries[0].value);
    const expectFieldsIn = (record: object, documentedFields: string[]) =>
      expect(documentedFields).toEqual(expect.arrayContaining(Object.keys(record)));
    expectFieldsIn(header, listFirstColumn("Entity records"));
    expectFieldsIn(header.pending[0], ["kind", "sequence", ...listNamesInRow("Pending work", "timer")]);
    expect(getSection(markdown, "Pending work")).toContain("Each item has a `kind` and a `sequence`.");
    expectFieldsIn(table, listFirstColumn("The shard table"));
    expectFieldsIn(table.types.clock, listNamesInRow("The shard table", "types"));
    expectFieldsIn(table.nodes[0], listNamesInRow("The shard table", "nodes"));
    expectFieldsIn(table.arcs[0], listNamesInRow("The shard table", "arcs"));
    expectFieldsIn(member, listFirstColumn("Member records"));
  });
});

test("each function in the traces of architecture.md is in the file beside it", () => {
  const steps = getTableRows(readRepositoryFile("docs/architecture.md")).filter(
    (cells) => cells.length >= 3 && cells[1][0]?.endsWith(".ts"),
  );
  const missingFunctions = steps.flatMap(([, [path], functionNames]) => {
    const identifiers = new Set(readRepositoryFile(path).match(/\w+/g));
    return functionNames
      .filter((name) => !name.split(".").every((identifier) => identifiers.has(identifier)))
      .map((name) => `${path}: ${name}`);
  });
  expect(steps.length).toBeGreaterThan(0);
  expect(missingFunctions).toEqual([]);
});
