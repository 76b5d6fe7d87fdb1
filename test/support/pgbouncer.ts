/** A real PgBouncer in transaction mode, on loopback. It does not import vitest. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  CACHE_DIRECTORY,
  findInstalledProgram,
  getLibraryEnvironment,
  unpackWithDependencies,
} from "./debian.ts";
import { type PostgresServer, UNPRIVILEGED_USER } from "./postgres.ts";
import { reservePorts } from "./reserve-ports.ts";

const UNPACKED_ROOT = join(CACHE_DIRECTORY, "pgbouncer");
const PROGRAM_PATH = "usr/sbin/pgbouncer";

export interface PgBouncer {
  url: string;
  stop: () => Promise<void>;
}

export function hasPgBouncer(): boolean {
  return findInstalledProgram("pgbouncer") !== undefined || existsSync(join(UNPACKED_ROOT, PROGRAM_PATH));
}

/** Unpacks Debian's package unless PgBouncer is available. Throws on failure. */
export function provisionPgBouncer(): void {
  if (!hasPgBouncer()) unpackWithDependencies("pgbouncer", /^(pgbouncer$|lib(?!.*perl))/, UNPACKED_ROOT);
}

/** `poolSize` is the maximum number of backends. Successive transactions rotate through the idle ones. */
export async function startPgBouncer(server: PostgresServer, poolSize: number): Promise<PgBouncer> {
  const [port] = await reservePorts(1);
  const directory = mkdtempSync(join(tmpdir(), "shardling-pgbouncer-"));
  chmodSync(directory, 0o755);
  const installedProgram = findInstalledProgram("pgbouncer");
  // The cache may be in a directory that only root can read.
  if (!installedProgram)
    cpSync(realpathSync(UNPACKED_ROOT), directory, { recursive: true, verbatimSymlinks: true });
  writeFileSync(join(directory, "users.txt"), `"shardling" "${server.password}"\n`);
  const configuration = [
    "[databases]",
    `postgres = host=127.0.0.1 port=${server.port}`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = scram-sha-256",
    "auth_file = users.txt",
    "pool_mode = transaction",
    `default_pool_size = ${poolSize}`,
    "server_round_robin = 1",
  ];
  writeFileSync(join(directory, "pgbouncer.ini"), configuration.join("\n"));
  const child = spawn(installedProgram ?? join(directory, PROGRAM_PATH), ["pgbouncer.ini"], {
    ...UNPRIVILEGED_USER,
    cwd: directory,
    env: getLibraryEnvironment(directory),
    stdio: ["ignore", "ignore", "pipe"],
  });
  const cleanUp = () => {
    process.off("exit", cleanUp);
    child.kill("SIGKILL");
    rmSync(directory, { recursive: true, force: true });
  };
  process.on("exit", cleanUp);
  const closed = once(child, "close");
  let output = "";
  await new Promise<void>((resolve, reject) => {
    child.stderr.on("data", (chunk) => {
      output = output.slice(-2000) + chunk;
      if (output.includes("process up")) resolve();
    });
    closed.then(() => reject(new Error(`pgbouncer exited before it was ready:\n${output}`)), reject);
  });
  return {
    url: server.url.replace(`:${server.port}/`, `:${port}/`),
    async stop() {
      cleanUp();
      await closed;
    },
  };
}
