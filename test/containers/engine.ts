/** Docker and Podman behind 1 interface. Both are driven by Docker Compose, and take the same container commands. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { REPOSITORY_ROOT } from "../support/subprocess.ts";
import { waitUntil } from "../support/wait-until.ts";
import { createPodmanEnvironment } from "./podman-settings.ts";

const HEALTH_CHECK_INTERVAL_MS = 3000;

export interface Engine extends AsyncDisposable {
  program: "docker" | "podman";
  composeCommand: string[];
  buildFlags: string[];
  env: NodeJS.ProcessEnv;
}

/** Resolves with the trimmed standard output. Rejects, with the standard error, unless the exit code is 0. */
export async function runProgram(
  [program, ...programArguments]: string[],
  env = process.env,
): Promise<string> {
  const { stdout } = await promisify(execFile)(program, programArguments, {
    cwd: REPOSITORY_ROOT,
    env,
    maxBuffer: 2 ** 26,
  });
  return stdout.trim();
}

/** `directory` holds Podman's API socket. */
export async function startEngine(directory: string): Promise<Engine> {
  if (process.env.CONTAINER_ENGINE === "podman") return startPodman(join(directory, "podman.sock"));
  return {
    program: "docker",
    composeCommand: ["docker", "compose"],
    buildFlags: [],
    env: process.env,
    async [Symbol.asyncDispose]() {},
  };
}

async function startPodman(socketPath: string): Promise<Engine> {
  const env = { ...createPodmanEnvironment(), DOCKER_HOST: `unix://${socketPath}` };
  // An interrupted run leaves these in the test's own storage.
  await runProgram(["podman", "rm", "--all", "--force"], env);
  await runProgram(["podman", "volume", "prune", "--force"], env);
  await runProgram(["podman", "network", "prune", "--force"], env);
  const service = spawn("podman", ["system", "service", "--time=0", env.DOCKER_HOST], {
    env,
    stdio: "ignore",
  });
  const serviceExit = once(service, "exit");
  await waitUntil(() => existsSync(socketPath));
  // Podman schedules health checks with systemd, which may be absent.
  const healthCheckTask = new PeriodicTask(systemRuntime, HEALTH_CHECK_INTERVAL_MS, async () => {
    const filters = ["--filter", "health=starting", "--filter", "label=com.docker.compose.oneoff=False"];
    const ids = (await runProgram(["podman", "ps", "--quiet", ...filters], env)).split("\n").filter(Boolean);
    // A failed check exits with 1, and Podman records its output.
    for (const id of ids) await runProgram(["podman", "healthcheck", "run", id], env).catch(() => {});
  });
  return {
    program: "podman",
    composeCommand: ["docker-compose"],
    buildFlags: [
      "--pull=never",
      "--layers",
      "--network=none",
      `--volume=${join(homedir(), ".npm")}:/root/.npm:O`,
    ],
    env,
    async [Symbol.asyncDispose]() {
      await healthCheckTask.stop();
      service.kill();
      await serviceExit;
    },
  };
}
