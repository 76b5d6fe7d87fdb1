import { execFile, type ExecFileOptions } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const REPOSITORY_ROOT = fileURLToPath(new URL("../..", import.meta.url));

export interface ProcessResult {
  /** Null if a signal killed the process. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Runs Node.js until it exits. `cwd` defaults to the repository root, and `env` extends this process's environment. */
export function runNodeJs(
  args: string[],
  { env, input, ...overrides }: ExecFileOptions & { input?: string | Buffer } = {},
): Promise<ProcessResult> {
  const options = {
    cwd: REPOSITORY_ROOT,
    timeout: 50_000,
    killSignal: "SIGKILL" as const,
    env: { ...process.env, ...env },
    ...overrides,
  };
  return new Promise((resolve) => {
    const child = execFile(process.execPath, args, options, (_error, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout: String(stdout), stderr: String(stderr) }),
    );
    if (input !== undefined) child.stdin!.end(input);
  });
}

/** Creates a directory with the given files, and removes it when the current test ends. */
export function createTempDirectory(contentsByPath: Record<string, string> = {}): string {
  const directory = mkdtempSync(join(tmpdir(), "shardling-test-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  for (const [path, contents] of Object.entries(contentsByPath)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), contents);
  }
  return directory;
}
