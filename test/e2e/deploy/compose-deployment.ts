/** Runs docker-compose.yml without containers: each service gets a loopback address in place of its host name. */
import { type ChildProcess, exec, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { chmodSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { connect } from "../../../client/index.ts";
import { CLI } from "../../../examples/local-cluster.ts";
import { findNatsBinary } from "../../support/nats-binary.ts";
import { isNatsAvailable } from "../../support/nats.ts";
import { isPostgresAvailable, startPostgres } from "../../support/postgres.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../../support/subprocess.ts";
import { retryUntilSuccess } from "../../support/wait-until.ts";
import { secrets, services } from "./compose-file.ts";
import { readProjectFile } from "./project-files.ts";

/** Only Linux routes all of 127.0.0.0/8 to loopback. */
export const canRunDeployment = isNatsAvailable && isPostgresAvailable && process.platform === "linux";

const NATS_SERVICE_NAMES = ["nats-1", "nats-2", "nats-3"];

export interface Container {
  host: string;
  child: ChildProcess;
  stderr: string;
  /** Resolves with the exit code, or null if a signal ended the process. */
  exited: Promise<number | null>;
}

export function stopContainers(containers: Container[], signal: NodeJS.Signals = "SIGTERM") {
  for (const { child } of containers) child.kill(signal);
  return Promise.all(containers.map(({ exited }) => exited));
}

export const getRouterAddress = ({ host }: Container) =>
  `${host}:${services.router.ports[0].split(":").at(-1)}`;

export async function connectClient(routers: Container[]) {
  const client = await connect({ routers: routers.map(getRouterAddress), token: secrets.CLIENT_TOKEN });
  onTestFinished(() => client.close());
  return client;
}

/** Create it inside a test. Its processes are killed when the test ends. */
export class ComposeDeployment {
  /** Holds the volumes, and is first on each process's PATH. */
  readonly directory = createTempDirectory();
  readonly containers: Container[] = [];
  private readonly subnet = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
  private postgresAddress = "";

  constructor() {
    this.installScript("shardling", `exec "${process.execPath}" "${CLI}" "$@"`);
    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail") console.error(this.containers.map(({ stderr }) => stderr).join(""));
      await stopContainers(this.containers, "SIGKILL");
    });
  }

  installScript(name: string, script: string): void {
    writeFileSync(join(this.directory, name), `#!/bin/sh\n${script}\n`);
    chmodSync(join(this.directory, name), 0o755);
  }

  getEnvironment(serviceName: string): NodeJS.ProcessEnv {
    const environment = JSON.parse(
      JSON.stringify(services[serviceName].environment)
        .replace(/\bnats-(\d)\b/g, `${this.subnet}.$1`)
        .replace("@postgres:5432", `@${this.postgresAddress}`),
    );
    // The local nats-server may be a release with a known durability defect, unlike the image's.
    environment.SHARDLING_STORE &&= `${environment.SHARDLING_STORE}?durability=assumed`;
    return {
      ...environment,
      NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
      PATH: [this.directory, dirname(findNatsBinary()!.path), process.env.PATH].join(":"),
      // Long enough that no node is evicted on a loaded machine.
      SHARDLING_LEASE_MS: "10000",
    };
  }

  /** Creates the database and sets the password, as the image's entry point does. */
  async startPostgres(): Promise<void> {
    const { POSTGRES_USER, POSTGRES_PASSWORD, POSTGRES_DB } = services.postgres.environment;
    const server = await startPostgres();
    onTestFinished(() => server.stop());
    await server.runSql(`CREATE DATABASE ${POSTGRES_DB}`);
    await server.runSql(`ALTER ROLE ${POSTGRES_USER} PASSWORD '${POSTGRES_PASSWORD}'`);
    // Linux connects 0.0.0.0 to loopback, but the credentials rule treats it as remote, like the service's host name.
    this.postgresAddress = `0.0.0.0:${server.port}`;
  }

  /** `configurationPath` replaces the file that the services mount. */
  startNats(configurationPath?: string): Promise<Container[]> {
    return Promise.all(NATS_SERVICE_NAMES.map((name) => this.startNatsServer(name, configurationPath)));
  }

  /** Starts one router or node, and does not wait for it. An undefined override removes the variable. */
  startReplica(serviceName: string, overrides: NodeJS.ProcessEnv = {}): Container {
    const host = `${this.subnet}.${NATS_SERVICE_NAMES.length + this.containers.length + 1}`;
    const environment = { ...this.getEnvironment(serviceName), HOSTNAME: host, ...overrides };
    return this.spawnContainer(services[serviceName].command, host, environment);
  }

  /** Starts the routers and nodes, and waits for their health checks. `replicaCount` defaults to each service's own. */
  async startCluster({
    replicaCount,
    overrides,
  }: { replicaCount?: number; overrides?: NodeJS.ProcessEnv } = {}) {
    const startService = (name: string) =>
      Promise.all(
        Array.from({ length: replicaCount ?? services[name].deploy.replicas }, async () => {
          const container = this.startReplica(name, overrides);
          await Promise.race([once(container.child.stdout!, "data"), container.exited]);
          const env = { ...this.getEnvironment(name), HOSTNAME: container.host };
          await promisify(exec)(services[name].healthcheck.test[1], { env });
          return container;
        }),
      );
    const [routers, nodes] = await Promise.all([startService("router"), startService("node")]);
    return { routers, nodes };
  }

  private async startNatsServer(serviceName: string, configurationPath?: string): Promise<Container> {
    const { command, healthcheck, volumes } = services[serviceName];
    const [[sourcePath, mountPath], [volumeName, dataPath]] = volumes.map((mount: string) =>
      mount.split(":"),
    );
    const configuration = readProjectFile(configurationPath ?? sourcePath);
    expect(configuration).toContain(`store_dir: "${dataPath}"`);
    const copyPath = join(this.directory, `${serviceName}.conf`);
    writeFileSync(copyPath, configuration.replace(dataPath, join(this.directory, volumeName)));

    const environment = this.getEnvironment(serviceName);
    const host = environment.NATS_HOST!;
    const container = this.spawnContainer(
      command.map((argument: string) => (argument === mountPath ? copyPath : argument)),
      host,
      // Unlike a host name, an unquoted address would be parsed as a number.
      { ...environment, NATS_HOST: JSON.stringify(host) },
    );
    // The health check's wget belongs to the image, and may not be installed here.
    const healthUrl = /http:\S+/.exec(healthcheck.test[1])![0].replace("$NATS_HOST", host);
    await retryUntilSuccess(async () => expect((await fetch(healthUrl)).ok).toBe(true));
    return container;
  }

  private spawnContainer([program, ...programArguments]: string[], host: string, env: NodeJS.ProcessEnv) {
    const child = spawn(program, programArguments, {
      cwd: REPOSITORY_ROOT,
      env,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const exited = once(child, "close").then(([exitCode]) => exitCode);
    const container: Container = { host, child, stderr: "", exited };
    child.stderr.on("data", (chunk) => (container.stderr += chunk));
    this.containers.push(container);
    return container;
  }
}
