/** Certificates that `openssl` generates when the tests run, so that no private key is committed. */
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";

const OPENSSL_ARGUMENTS = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(" ");

/** Call it at the top of a file. `ca`, `cert` and `key` are file paths. */
export function createCertificateAuthority(commonName: string) {
  const directory = mkdtempSync(join(tmpdir(), "shardling-tls-"));
  afterAll(() => rmSync(directory, { recursive: true, force: true }));
  let certificateCount = 0;
  const createCertificate = (subject: string, extraArguments: string[] = []) => {
    const basePath = join(directory, `${++certificateCount}`);
    const [cert, key] = [`${basePath}.crt`, `${basePath}.key`];
    const outputArguments = ["-subj", `/CN=${subject}`, "-out", cert, "-keyout", key];
    execFileSync("openssl", [...OPENSSL_ARGUMENTS, ...outputArguments, ...extraArguments], { stdio: "pipe" });
    return { cert, key };
  };
  const root = createCertificate(commonName);
  const issueCertificate = (subjectAltName = "IP:127.0.0.1") =>
    createCertificate(
      "leaf",
      [
        ["-CA", root.cert],
        ["-CAkey", root.key],
        ["-addext", `subjectAltName=${subjectAltName}`],
        ["-addext", "basicConstraints=CA:FALSE"],
      ].flat(),
    );
  return { ca: root.cert, issueCertificate };
}

export const readTextFile = (path: string) => readFileSync(path, "utf8");

/** Replaces the file atomically, so that a reader never sees a partial write. */
export function replaceFile(path: string, text: string): void {
  writeFileSync(`${path}.new`, text);
  renameSync(`${path}.new`, path);
}
