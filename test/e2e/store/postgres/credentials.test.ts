import { writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, vi } from "vitest";
import { openStore } from "../../../../store/open-store.ts";
import { ABSENT } from "../../../../store/store.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { createStoreDirectory } from "../../../store/test-store.ts";
import { isPostgresAvailable } from "../../../support/postgres.ts";
import { waitUntil } from "../../../support/wait-until.ts";
import { test } from "../server-fixtures.ts";

const INTERCEPTED = "the test intercepted the connection";
let homeDirectory: string;

beforeEach(() => {
  homeDirectory = createStoreDirectory();
  vi.stubEnv("HOME", homeDirectory);
  for (const name of ["PGPASSWORD", "PGPASSFILE", "PGSSLMODE"]) vi.stubEnv(name, undefined);
});
afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe("the guard against sending a PostgreSQL password without TLS", () => {
  beforeEach(() => {
    vi.spyOn(Socket.prototype, "connect").mockImplementation(function (this: Socket) {
      return this.destroy(new Error(INTERCEPTED));
    });
  });

  async function expectRejection(url: string): Promise<void> {
    await expect(openStore(url)).rejects.toThrow(/without TLS; add \?sslmode=verify-full .* --insecure/);
    await expect(openStore(url, { insecure: true })).rejects.toThrow(INTERCEPTED);
  }

  test.for<[string, Record<string, string>]>([
    ["me:secret@db.invalid/db", {}],
    ["me:secret@127.0.0.1.invalid/db", {}],
    ["me@db.invalid/db?password-file=secret.txt", {}],
    ["me@db.invalid/db", { PGPASSWORD: "secret" }],
    ["me@db.invalid/db", { PGPASSFILE: import.meta.filename }],
    ["me:secret@db.invalid/db", { PGSSLMODE: "allow" }],
    ["me:secret@db.invalid/db?sslmode=disable", { PGSSLMODE: "require" }],
  ])("rejects %s with %j before it connects, unless insecure", async ([address, environment]) => {
    for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
    await expectRejection(`postgres://${address}`);
  });

  test("rejects when ~/.pgpass exists", async () => {
    writeFileSync(join(homeDirectory, ".pgpass"), "*:*:*:*:secret", { mode: 0o600 });
    await expectRejection("postgres://me@db.invalid/db");
  });

  test.for<[string, Record<string, string>]>([
    ["me@db.invalid/db", {}],
    ["me:secret@db.invalid/db?sslmode=require", {}],
    ["me@db.invalid/db?password-file=secret.txt", { PGSSLMODE: "verify-full" }],
    ["me:secret@localhost/db", {}],
    ["me:secret@[::1]/db", {}],
    ["me:secret@%2Fsocket-directory/db", {}],
  ])("allows %s with %j", async ([address, environment]) => {
    for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
    await expect(openStore(`postgres://${address}`)).rejects.toThrow(INTERCEPTED);
  });
});

test.runIf(isPostgresAvailable)(
  "a password comes from PGPASSWORD, or from password-file at each connection",
  async ({ connectStore, createPostgres }) => {
    const server = await createPostgres();
    const url = server.url.replace(`:${server.password}`, "");
    await expect(openStore(url)).rejects.toThrow("the server requires a password");
    vi.stubEnv("PGPASSWORD", server.password);
    getAcceptedRevision(await (await connectStore(url)).put("k", "v", ABSENT));

    const passwordFile = join(homeDirectory, "password");
    const urlWithFile = `${url}?password-file=${passwordFile}`;
    await expect(openStore(urlWithFile)).rejects.toThrow("cannot read password-file");
    writeFileSync(passwordFile, `${server.password}\n`);
    const store = await connectStore(urlWithFile);
    await server.runSql("ALTER ROLE shardling PASSWORD 'rotated'");
    await expect(store.get("k")).rejects.toThrow("password authentication failed");
    writeFileSync(passwordFile, "rotated\n");
    expect((await waitUntil(() => store.get("k"))).value).toBe("v");
  },
);
