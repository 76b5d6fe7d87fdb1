import { readFileSync } from "node:fs";
import { throwInvalidInput } from "../../core/errors.ts";

/** The error message omits `path`, in case the secret itself was passed by mistake. */
export function readSecretFile(path: string, description: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throwInvalidInput(`cannot read the ${description} file: ${(error as { code: string }).code}`);
  }
}
