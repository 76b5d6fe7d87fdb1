/** A cache of data directories as initdb creates them. Copying one takes a fraction of the CPU time of initdb. */
import { execFile } from "node:child_process";
import { hash, randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { CACHE_DIRECTORY } from "./debian.ts";

/** Preserves owners and modes, which `fs.cp` does not. */
const copyDirectory = (source: string, destination: string) =>
  promisify(execFile)("cp", ["-Rp", `${source}/.`, destination]);

/**
 * Fills `dataDirectory` and returns the superuser's password. If no template exists for `initdbPath` and `flags`,
 * `runInitdb` fills it, and the result becomes the template.
 */
export async function initializeDataDirectory(
  dataDirectory: string,
  initdbPath: string,
  flags: string[],
  runInitdb: (password: string) => Promise<void>,
): Promise<string> {
  const { size, mtimeMs } = statSync(initdbPath);
  const cacheKey = hash("sha256", JSON.stringify([size, mtimeMs, flags, process.getuid?.()])).slice(0, 16);
  const templateDirectory = join(CACHE_DIRECTORY, `postgres-template-${cacheKey}`);
  if (existsSync(templateDirectory)) {
    await copyDirectory(join(templateDirectory, "data"), dataDirectory);
    return readFileSync(join(templateDirectory, "password"), "utf8");
  }
  const password = randomUUID();
  await runInitdb(password);
  mkdirSync(CACHE_DIRECTORY, { recursive: true });
  const stagingDirectory = mkdtempSync(`${templateDirectory}-staging-`);
  try {
    await copyDirectory(dataDirectory, join(stagingDirectory, "data"));
    writeFileSync(join(stagingDirectory, "password"), password);
    renameSync(stagingDirectory, templateDirectory);
  } catch (error) {
    rmSync(stagingDirectory, { recursive: true, force: true });
    // The rename fails if another process has created the template first.
    if (!existsSync(templateDirectory)) throw error;
  }
  return password;
}
