/**
 * Installs the package outside the checkout, from `npm pack` and from a git URL (that is, as last committed), then
 * type-checks and runs the README's example there. It needs the npm registry and rebuilds dist/, so `npm test` omits it.
 */
import { deepStrictEqual, ok } from "node:assert";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempDisposableSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { spawnServer } from "../examples/local-cluster.ts";

const ROOT_DIRECTORY = join(import.meta.dirname, "..");
const README_ADDRESS = "127.0.0.1:7400";
const INSTALL_FLAGS = ["--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"];
const TYPE_CHECK_FLAGS =
  "--noEmit --strict --skipLibCheck false --module nodenext --allowImportingTsExtensions".split(" ");

function runCommand(command: string, ...args: string[]): string {
  return execFileSync(command, args, { encoding: "utf8", timeout: 600_000 });
}

/** Returns the README's TypeScript block whose first line is a comment with `fileName`. */
function readReadmeExample(fileName: string): string {
  const blocks = readFileSync(join(ROOT_DIRECTORY, "README.md"), "utf8").matchAll(/^```ts\n([^]*?)^```/gm);
  const example = [...blocks].map(([, code]) => code!).find((code) => code.startsWith(`// ${fileName}`));
  ok(example, `README.md has no block for ${fileName}`);
  return example;
}

async function checkInstallation(source: string, installFlag: string, directory: string): Promise<void> {
  const mainSource = readReadmeExample("main.ts");
  ok(
    mainSource.includes(README_ADDRESS),
    `main.ts must contain ${README_ADDRESS}, which is replaced by a free port`,
  );
  mkdirSync(directory);
  process.chdir(directory);
  writeFileSync("package.json", JSON.stringify({ private: true, type: "module" }));
  writeFileSync("account.ts", readReadmeExample("account.ts"));
  runCommand("npm", "install", ...INSTALL_FLAGS, installFlag, source, "zod");
  runCommand("npx", "--no", "--", "shardling", "--version");

  // Started without npx, which would intercept the stop signal.
  const devServer = await spawnServer([
    "node_modules/.bin/shardling",
    "dev",
    "account.ts",
    "--listen",
    "127.0.0.1:0",
  ]);
  writeFileSync("main.ts", mainSource.replaceAll(README_ADDRESS, devServer.address));
  const output = runCommand(process.execPath, "main.ts").trim();
  const expectedLines = [...mainSource.matchAll(/console\.log\(.*; \/\/ (.*)/g)].map(
    ([, comment]) => comment,
  );
  deepStrictEqual(output.split("\n"), expectedLines);
  deepStrictEqual(await devServer.stop(), 0);
  runCommand(join(ROOT_DIRECTORY, "node_modules/.bin/tsc"), ...TYPE_CHECK_FLAGS, "account.ts", "main.ts");
  console.log(`${source}: the example type-checks, runs and prints ${JSON.stringify(output)}`);
}

using workDirectory = mkdtempDisposableSync(join(tmpdir(), "shardling-package-"));
const { path } = workDirectory;
runCommand("npm", "pack", ROOT_DIRECTORY, "--loglevel=error", "--pack-destination", path);
await checkInstallation(join(path, readdirSync(path)[0]!), "--ignore-scripts", join(path, "from-pack"));
// npm 12 refuses git dependencies by default.
await checkInstallation(
  `git+${pathToFileURL(ROOT_DIRECTORY).href}`,
  "--allow-git=root",
  join(path, "from-git"),
);
