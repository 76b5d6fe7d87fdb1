import { expect, onTestFinished } from "vitest";
import { CLI, type Server, spawnServer } from "../../examples/local-cluster.ts";
import { type ProcessResult, runNodeJs } from "./subprocess.ts";

/** Runs the built CLI until it exits. */
export function runCli(args: string[], env: NodeJS.ProcessEnv = {}): Promise<ProcessResult> {
  return runNodeJs([CLI, ...args], { env });
}

/** Starts `dev`, `node` or `router`, and kills it when the current test ends. */
export async function startCliServer(args: string[], env: NodeJS.ProcessEnv = {}): Promise<Server> {
  const server = await spawnServer([CLI, ...args], env);
  onTestFinished(async () => {
    await server.stop("SIGKILL");
  });
  return server;
}

export function parseJsonOutput({ code, stdout, stderr }: ProcessResult): any {
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return JSON.parse(stdout);
}

export function expectOneLineError({ code, stdout, stderr }: ProcessResult, message: string): void {
  expect(stderr).toMatch(/^error: \P{Cc}+\n$/u);
  expect(stderr).toContain(message);
  expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
}
