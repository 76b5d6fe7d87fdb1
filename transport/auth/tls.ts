import { X509Certificate } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { getErrorMessage, throwInvalidInput } from "../../core/errors.ts";
import { readSecretFile } from "./secret-file.ts";
import type { TlsOptions } from "./tls-options.ts";

export const TLS_OPTION_NAMES = ["ca", "cert", "key", "serverName"];

export type PemSet = Omit<TlsOptions, "serverName">;

/** Replaces each file path with the file's PEM text. */
export function readPemSet({ ca, cert, key }: PemSet): PemSet {
  if ((cert === undefined) !== (key === undefined)) {
    throwInvalidInput(
      `a TLS certificate and its key must be given together; ${cert === undefined ? "cert" : "key"} is missing`,
    );
  }
  return { ca: readPem(ca, "TLS CA"), cert: readPem(cert, "TLS certificate"), key: readPem(key, "TLS key") };
}

function readPem(textOrPath: string | undefined, description: string): string | undefined {
  if (textOrPath === undefined) return undefined;
  // `toString` accepts a Buffer too.
  return textOrPath.includes("-----BEGIN ") ? textOrPath.toString() : readSecretFile(textOrPath, description);
}

export function createValidatedSecureContext(pems: PemSet): SecureContext {
  try {
    // Node.js treats an empty string as an omitted option, and would then trust the public CAs.
    for (const pem of [pems.ca, pems.cert]) if (pem !== undefined) new X509Certificate(pem);
    if (pems.key === "") throw new Error("the key is empty");
    return createSecureContext(pems);
  } catch (error) {
    throwInvalidInput(`the TLS certificates or key cannot be used: ${getErrorMessage(error)}`);
  }
}
