import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { getErrorMessage } from "../core/errors.ts";

/**
 * Loads a user's entity module. TypeScript goes through tsx, because Node's type stripping does not support enums,
 * parameter properties or `./x.js` specifiers for .ts files. Calls `onImport` with the URL of each ES module loaded.
 */
export async function loadModule(
  path: string,
  onImport?: (url: string) => void,
): Promise<Record<string, unknown>> {
  if (!existsSync(path)) throw new Error(`there is no module at ${path}`);
  if (/\.[cm]?tsx?$/.test(path) || onImport) {
    // The "type" of the user's package determines which of the 2 loaders applies.
    (await import("tsx/esm/api")).register({ onImport });
    (await import("tsx/cjs/api")).register();
  }
  try {
    const namespace = (await import(pathToFileURL(resolve(path)).href)) as Record<string, unknown>;
    if (!("module.exports" in namespace)) return namespace;
    // The namespace of a CommonJS module nests a transpiled `export default`, and omits computed exports.
    const commonJsExports = namespace["module.exports"] as object;
    return { default: commonJsExports, ...commonJsExports };
  } catch (error) {
    throw new Error(`cannot load ${path}: ${getErrorMessage(error).replace(/\s*\n\s*/g, " ")}`, {
      cause: error,
    });
  }
}
