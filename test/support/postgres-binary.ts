import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { CACHE_DIRECTORY, getLibraryEnvironment, listDirectory, unpackWithDependencies } from "./debian.ts";

export const UNPACKED_ROOT = join(CACHE_DIRECTORY, "postgresql");

export interface PostgresPrograms {
  directory: string;
  /** Lets unpacked programs find their libraries. */
  env?: NodeJS.ProcessEnv;
}

/** Returns the first directory that has `postgres`, `initdb` and `pg_basebackup`. */
function findProgramDirectory(candidates: string[]): string | undefined {
  return candidates
    .map((directory) => join(directory, "postgres"))
    .filter((path) => existsSync(path))
    .map((path) => dirname(realpathSync(path)))
    .find((directory) => ["initdb", "pg_basebackup"].every((name) => existsSync(join(directory, name))));
}

const listDebianProgramDirectories = (root: string) =>
  listDirectory(join(root, "usr/lib/postgresql")).map((path) => join(path, "bin"));

export function findInstalledPostgres(): PostgresPrograms | undefined {
  const pathDirectories = (process.env.PATH ?? "").split(delimiter);
  const directory = findProgramDirectory([...pathDirectories, ...listDebianProgramDirectories("/")]);
  return directory === undefined ? undefined : { directory };
}

export function findUnpackedPostgres(root: string): PostgresPrograms | undefined {
  const directory = findProgramDirectory(listDebianProgramDirectories(root));
  return directory === undefined ? undefined : { directory, env: getLibraryEnvironment(root) };
}

export function hasPostgres(): boolean {
  return (findInstalledPostgres() ?? findUnpackedPostgres(UNPACKED_ROOT)) !== undefined;
}

/** Unless a server is available, unpacks Debian's package and the libraries that this system lacks. Throws on failure. */
export function provisionPostgres(): void {
  if (hasPostgres()) return;
  // LLVM is only for JIT, and Perl only for Debian's own scripts.
  unpackWithDependencies("postgresql", /^(postgresql-(client-)?\d+$|lib(?!llvm|z3|.*perl))/, UNPACKED_ROOT);
}
