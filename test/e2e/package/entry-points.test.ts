import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, REPOSITORY_ROOT, runNodeJs } from "../../support/subprocess.ts";

const SERVER_MODULE_PATTERN =
  /\/dist\/(store|cluster|server|admin|router|shard-node|cli)\/|grpc\/network\.js|rpc-server\.js|\/node_modules\/(lmdb|@nats-io|pg|pino|commander|tsx)\//;

/** Returns the URLs of the files that a new process loads when it imports `specifier`. */
async function listLoadedModules(specifier: string, ...args: string[]): Promise<string[]> {
  const outputPath = join(createTempDirectory(), "modules");
  const script = `
    import { appendFileSync } from "node:fs";
    import { registerHooks } from "node:module";
    registerHooks({
      load(url, context, nextLoad) {
        appendFileSync(${JSON.stringify(outputPath)}, url + "\\n");
        return nextLoad(url, context);
      },
    });
    await import(${JSON.stringify(specifier)});`;
  const { code } = await runNodeJs(["--input-type=module", "--eval", script, "--", ...args]);
  expect(code).toBe(0);
  return readFileSync(outputPath, "utf8")
    .split("\n")
    .filter((url) => url.startsWith("file:"));
}

test.for([
  { entryPoint: "shardling", forbiddenPattern: new RegExp(`${SERVER_MODULE_PATTERN.source}|grpc`) },
  { entryPoint: "shardling/client", forbiddenPattern: SERVER_MODULE_PATTERN },
])("$entryPoint loads no store, server or CLI code", async ({ entryPoint, forbiddenPattern }) => {
  const urls = await listLoadedModules(entryPoint);
  expect(urls).toContainEqual(expect.stringContaining("/dist/core/errors.js"));
  expect(urls.filter((url) => forbiddenPattern.test(url))).toEqual([]);
});

test("shardling/router loads the modules that the other entry points must not", async () => {
  const urls = await listLoadedModules("shardling/router");
  const forbiddenUrls = urls.filter((url) => SERVER_MODULE_PATTERN.test(url));
  for (const path of ["/dist/store/", "/grpc/network.js", "/rpc-server.js", "/node_modules/pino/"])
    expect(forbiddenUrls).toContainEqual(expect.stringContaining(path));
});

test("--help loads no gRPC, store adapter, backup code or table of character widths", async () => {
  const urls = await listLoadedModules(join(REPOSITORY_ROOT, "dist/cli/main.js"), "--help");
  expect(urls).toContainEqual(expect.stringContaining("/dist/cli/status.js"));
  expect(urls.filter((url) => /grpc|lmdb|admin\/backup|string-width/.test(url))).toEqual([]);
});
