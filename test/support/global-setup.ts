import { getErrorMessage } from "../../core/errors.ts";
import { provisionNats } from "./nats-binary.ts";
import { provisionNginx } from "./nginx.ts";
import { provisionPgBouncer } from "./pgbouncer.ts";
import { provisionPostgres } from "./postgres-binary.ts";

function provisionOrSkip(provision: () => void, programs: string, suites: string): void {
  try {
    provision();
  } catch (error) {
    const advice = `To run them, put ${programs} on PATH. Debian's package could not be unpacked: ${getErrorMessage(error).trim()}`;
    if (process.env.CI === "true") throw new Error(`CI may not skip ${suites}. ${advice}`);
    console.warn(`Skipping ${suites}. ${advice}`);
  }
}

export default function setup(): void {
  provisionOrSkip(provisionNats, "nats-server 2.12 or later", "the NATS suites");
  provisionOrSkip(provisionPostgres, "postgres, initdb and pg_basebackup", "the PostgreSQL suites");
  provisionOrSkip(provisionPgBouncer, "pgbouncer", "the PgBouncer suite");
  provisionOrSkip(provisionNginx, "nginx", "the nginx suite");
}
