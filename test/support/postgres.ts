/** A real PostgreSQL server on loopback. It does not import vitest. */
import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, cpSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve as resolvePath } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import {
  findInstalledPostgres,
  findUnpackedPostgres,
  hasPostgres,
  type PostgresPrograms,
  provisionPostgres,
  UNPACKED_ROOT,
} from "./postgres-binary.ts";
import { listChildPids, sendSignal } from "./postgres-processes.ts";
import { initializeDataDirectory } from "./postgres-template.ts";
import { reservePorts } from "./reserve-ports.ts";
import { retryUntilSuccess } from "./wait-until.ts";

export const isPostgresAvailable = hasPostgres();

/** The server does not run as root. */
export const UNPRIVILEGED_USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;
/** No socket file and no shared memory file, so that SIGKILL leaves nothing outside the data directory. */
const BASE_SETTINGS = [
  "listen_addresses=127.0.0.1",
  "unix_socket_directories=",
  "dynamic_shared_memory_type=mmap",
  "lc_messages=C",
];
const SMALL_WAL_SETTINGS = ["min_wal_size=2MB", "max_wal_size=8MB"];
const INITDB_FLAGS = [
  "--no-locale",
  "--encoding=UTF8",
  "--username=shardling",
  "--auth=scram-sha-256",
  "--data-checksums",
];

export interface PostgresOptions {
  /** Where to create the data directory, such as a small disk. The server then uses 1 MiB WAL segments. */
  parentDirectory?: string;
}

function changeOwner(path: string): void {
  if (UNPRIVILEGED_USER) chownSync(path, UNPRIVILEGED_USER.uid, UNPRIVILEGED_USER.gid);
}

export class PostgresServer {
  readonly name = "PostgreSQL";
  readonly port: number;
  readonly dataDirectory: string;
  /** Of the superuser. Set by `createDataDirectory`. */
  password!: string;
  private readonly hasSmallWal: boolean;
  private readonly workDirectory = mkdtempSync(join(tmpdir(), "shardling-postgres-"));
  private programs!: PostgresPrograms;
  private child: ChildProcess | undefined;
  private pausedPids: number[] = [];
  private pollingPool: pg.Pool | undefined;

  constructor(port: number, { parentDirectory }: PostgresOptions = {}) {
    this.port = port;
    this.dataDirectory = mkdtempSync(join(parentDirectory ?? this.workDirectory, "data-"));
    this.hasSmallWal = parentDirectory !== undefined;
    process.on("exit", this.cleanUp);
  }

  /** A store URL, as the superuser. */
  get url(): string {
    return `postgres://shardling:${this.password}@127.0.0.1:${this.port}/postgres`;
  }

  /** Undefined while the server is down. */
  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Writes a file that only the server's user can read. `path` is relative to `dataDirectory`. Returns the absolute path. */
  write(path: string, text: string): string {
    const absolutePath = resolvePath(this.dataDirectory, path);
    writeFileSync(absolutePath, text, { mode: 0o600 });
    changeOwner(absolutePath);
    return absolutePath;
  }

  /** Runs `text` in a new session. */
  async runSql(text: string): Promise<Record<string, unknown>[]> {
    const client = new pg.Client(this.url).on("error", () => {});
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  /** For polling, so it reuses 1 session. `source` is the text after FROM. */
  async countRows(source: string): Promise<number> {
    this.pollingPool ??= new pg.Pool({ connectionString: this.url, max: 1, allowExitOnIdle: true }).on(
      "error",
      () => {},
    );
    return (await this.pollingPool.query(`SELECT FROM ${source}`)).rows.length;
  }

  /** Sends SIGSTOP to every process of the server. The postmaster is first, so that it forks no more. */
  pause(): void {
    if (this.pid === undefined || this.pausedPids.length > 0) return;
    sendSignal([this.pid], "SIGSTOP");
    this.pausedPids = [this.pid, ...listChildPids(this.pid)];
    sendSignal(this.pausedPids, "SIGSTOP");
  }

  resume(): void {
    sendSignal(this.pausedPids.splice(0), "SIGCONT");
  }

  /** Sends SIGKILL to every process of the server. */
  async kill(): Promise<void> {
    if (!this.child) return;
    const closed = once(this.child, "close");
    this.pause();
    sendSignal(this.pausedPids.splice(0), "SIGKILL");
    await closed;
  }

  /** Kills the server if it is running, and starts it with the same port and data. A setting is "name=value". */
  async restart(settings: string[] = []): Promise<void> {
    await this.kill();
    // It does not start until every process of the previous instance has detached from the shared memory.
    await retryUntilSuccess(() => this.spawnServer(settings));
  }

  /** Waits until the server accepts queries. Starts it if it has exited, as it does if recovery after a PANIC fails. */
  async ensureRunning(): Promise<void> {
    await retryUntilSuccess(async () => {
      if (!this.child) await this.spawnServer([]);
      await this.runSql("SELECT");
    });
  }

  /** A fast shutdown, which writes a checkpoint, so that the next start replays no WAL. */
  async shutDown(): Promise<void> {
    if (!this.child) return;
    const closed = once(this.child, "close");
    this.child.kill("SIGINT");
    await closed;
  }

  /** Unlike `restart`, it causes no crash recovery, which syncs every file of the data directory. */
  async restartCleanly(settings: string[] = []): Promise<void> {
    await this.shutDown();
    await this.restart(settings);
  }

  /** Terminates the server and deletes its files. */
  async stop(): Promise<void> {
    const closed = this.child && once(this.child, "close");
    this.cleanUp();
    await closed;
  }

  /** Creates a database cluster with data checksums or, given `primary`, a streaming standby of it. */
  async createDataDirectory(primary?: PostgresServer): Promise<void> {
    for (const path of [this.workDirectory, this.dataDirectory]) changeOwner(path);
    const installedPrograms = findInstalledPostgres();
    const sourcePrograms = installedPrograms ?? findUnpackedPostgres(UNPACKED_ROOT)!;
    this.programs = installedPrograms || !UNPRIVILEGED_USER ? sourcePrograms : this.copyUnpackedPrograms();
    if (primary) {
      this.password = primary.password;
      const flags = [`--dbname=${primary.url}`, "--write-recovery-conf", "--checkpoint=fast"];
      return this.runProgram("pg_basebackup", [...flags, "--no-manifest"]);
    }
    const flags = this.hasSmallWal ? [...INITDB_FLAGS, "--wal-segsize=1"] : INITDB_FLAGS;
    const initdbPath = join(sourcePrograms.directory, "initdb");
    this.password = await initializeDataDirectory(this.dataDirectory, initdbPath, flags, (password) => {
      const passwordFile = this.write(join(this.workDirectory, "password"), password);
      return this.runProgram("initdb", [...flags, `--pwfile=${passwordFile}`]);
    });
  }

  /** The cache may be in a directory that only root can read. */
  private copyUnpackedPrograms(): PostgresPrograms {
    const root = join(this.workDirectory, "programs");
    cpSync(realpathSync(UNPACKED_ROOT), root, { recursive: true, verbatimSymlinks: true });
    return findUnpackedPostgres(root)!;
  }

  private async runProgram(name: string, flags: string[]): Promise<void> {
    const path = join(this.programs.directory, name);
    await promisify(execFile)(path, ["-D", this.dataDirectory, "--no-sync", ...flags], this.spawnOptions);
  }

  private get spawnOptions() {
    return {
      ...UNPRIVILEGED_USER,
      cwd: this.workDirectory,
      env: { PATH: process.env.PATH, TZ: "GMT", ...this.programs.env },
    };
  }

  private spawnServer(extraSettings: string[]): Promise<void> {
    const walSettings = this.hasSmallWal ? SMALL_WAL_SETTINGS : [];
    const settings = [...BASE_SETTINGS, ...walSettings, `port=${this.port}`, ...extraSettings];
    const flags = settings.flatMap((setting) => ["-c", setting]);
    const child = spawn(join(this.programs.directory, "postgres"), ["-D", this.dataDirectory, ...flags], {
      ...this.spawnOptions,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.child = child;
    let logTail = "";
    return new Promise((resolve, reject) => {
      child.stderr.on("data", (chunk) => {
        logTail = logTail.slice(-2000) + chunk;
        if (logTail.includes("database system is ready to accept")) resolve();
      });
      child.once("error", reject).once("close", () => {
        this.child = undefined;
        reject(new Error(`postgres exited before it was ready:\n${logTail}`));
      });
    });
  }

  /** SIGQUIT terminates the server immediately, and still frees its shared memory. */
  private readonly cleanUp = () => {
    process.off("exit", this.cleanUp);
    this.resume();
    this.child?.kill("SIGQUIT");
    for (const path of [this.dataDirectory, this.workDirectory])
      rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  };
}

/** Unpacks Debian's package first if no server is installed. */
export function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  provisionPostgres();
  return createServer(options);
}

/** Starts an asynchronous streaming standby of `primary`. */
export function startStandby(primary: PostgresServer): Promise<PostgresServer> {
  return createServer({}, primary);
}

async function createServer(options: PostgresOptions, primary?: PostgresServer): Promise<PostgresServer> {
  const server = new PostgresServer((await reservePorts(1))[0]!, options);
  try {
    await server.createDataDirectory(primary);
    await server.restart();
    return server;
  } catch (error) {
    await server.stop();
    throw error;
  }
}
