/**
 * Stand-ins for the 3 base images, for a machine that cannot pull any. Each is Debian unstable with its NATS and
 * PostgreSQL packages and this machine's Node.js, tagged as the image that it replaces.
 */
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { findDebianMirror, findInstalledProgram } from "../support/debian.ts";
import { createPodmanEnvironment, PODMAN_DIRECTORY } from "./podman-settings.ts";

const BASE_IMAGE = "localhost/stand-in-base";
const REQUIRED_PROGRAMS = [
  "podman",
  "docker-compose",
  "runc",
  "debootstrap",
  "iptables",
  "ip",
  "unshare",
  "catatonit",
];

/** The part of the official entry point that docker-compose.yml relies on. */
const POSTGRES_ENTRY_POINT = `#!/bin/bash
set -e
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGDATA=/var/lib/postgresql/data
if [ "$(id -u)" = 0 ]; then
  install -d -o postgres -m 700 $PGDATA
  install -d -o postgres /run/postgresql
  exec setpriv --reuid postgres --regid postgres --init-groups "$0"
fi
if [ ! -e $PGDATA/PG_VERSION ]; then
  initdb --username "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD") --encoding UTF8 $POSTGRES_INITDB_ARGS
  echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
  echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
`;

const readProjectFile = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

function createRootFileSystem(root: string): void {
  console.log("creating the stand-in images, which takes a few minutes");
  rmSync(root, { recursive: true, force: true });
  const packages = "--include=nats-server,postgresql,wget,libatomic1";
  execFileSync("debootstrap", ["--variant=minbase", packages, "unstable", root, findDebianMirror()]);
  rmSync(join(root, "var/cache/apt"), { recursive: true });
  cpSync(process.execPath, join(root, "usr/local/bin/node"));
  const npmDirectory = join(realpathSync(findInstalledProgram("npm")!), "../..");
  cpSync(npmDirectory, join(root, "usr/local/lib/npm"), { recursive: true });
  symlinkSync("../lib/npm/bin/npm-cli.js", join(root, "usr/local/bin/npm"));
  writeFileSync(join(root, "usr/local/bin/start-postgres"), POSTGRES_ENTRY_POINT, { mode: 0o755 });
}

export function provisionStandInImages(): void {
  const missingPrograms = REQUIRED_PROGRAMS.filter((name) => !findInstalledProgram(name));
  if (missingPrograms.length > 0 || process.getuid?.() !== 0)
    throw new Error(
      `without Docker, this test needs root and Podman; missing programs: ${missingPrograms.join(", ") || "none"}. See CONTRIBUTING.md`,
    );
  const env = createPodmanEnvironment();
  if (spawnSync("podman", ["image", "exists", BASE_IMAGE], { env }).status !== 0) {
    const root = join(PODMAN_DIRECTORY, "root");
    createRootFileSystem(root);
    execFileSync("sh", ["-c", 'tar -C "$0" -c . | podman import - "$1"', root, BASE_IMAGE], { env });
    rmSync(root, { recursive: true });
  }
  const { services } = parse(readProjectFile("docker-compose.yml"), { merge: true });
  const instructionsByImage = {
    // The build has no network, and installs from the machine's npm cache.
    [/^FROM (\S+)/.exec(readProjectFile("Dockerfile"))![1]]: "ENV npm_config_offline=true",
    [services["nats-1"].image]: "",
    [services.postgres.image]: 'STOPSIGNAL SIGINT\nCMD ["start-postgres"]',
  };
  const contextDirectory = join(PODMAN_DIRECTORY, "context");
  mkdirSync(contextDirectory, { recursive: true });
  for (const [image, instructions] of Object.entries(instructionsByImage)) {
    writeFileSync(
      join(contextDirectory, "Dockerfile"),
      `FROM ${BASE_IMAGE}\nENV PATH=/usr/local/bin:/usr/sbin:/usr/bin\n${instructions}\n`,
    );
    const flags = ["--quiet", "--pull=never", "--layers", "--tag", `docker.io/library/${image}`];
    execFileSync("podman", ["build", ...flags, contextDirectory], { env });
  }
}
