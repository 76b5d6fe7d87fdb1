/**
 * Identifies a program by the content of its files, never by their paths or times, so every host computes the same version.
 * Imports are found in the source text: the set of loaded modules would depend on what has run so far.
 */
import { hash } from "node:crypto";
import { readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire, findPackageJSON, isBuiltin } from "node:module";
import { dirname, resolve, sep } from "node:path";
import type { EntityDefinition } from "../../entity/definition.ts";

const VERSION_LENGTH = 12;
/** A match in a comment or a string is harmless: at worst, 1 more file is hashed. */
const SPECIFIER_PATTERN = /\b(?:from|import|require)\s*\(?\s*["'`]([^"'`\n]+)["'`]/g;
const OWN_PACKAGE_PATTERN = /^shardling(\/|$)/;
const SUFFIXES = ["", ".ts", ".tsx", ".js", ".json", "/index.ts", "/index.js"];

const isInstalledPackage = (path: string) => path.includes(`${sep}node_modules${sep}`);

/** Returns the result of the first lookup that neither throws nor finds anything other than a file. */
function findFile(lookups: (() => string | undefined)[]): string | undefined {
  for (const lookup of lookups) {
    try {
      const path = lookup();
      if (path !== undefined && statSync(path).isFile()) return realpathSync(path);
    } catch {
      // The specifier may be an optional dependency, or no import at all.
    }
  }
  return undefined;
}

function findSourceFile(path: string): string | undefined {
  const candidates = [
    ...SUFFIXES.map((suffix) => path + suffix),
    path.replace(/\.([cm]?)js(x?)$/, ".$1ts$2"),
  ];
  return findFile(candidates.map((candidate) => () => candidate));
}

/** An installed package is represented by its package.json, which has its version. */
function resolveImport(specifier: string, importer: string): string | undefined {
  if (isBuiltin(specifier) || OWN_PACKAGE_PATTERN.test(specifier)) return undefined;
  if (/^[./]/.test(specifier)) return findSourceFile(resolve(dirname(importer), specifier));
  const path = findFile([() => createRequire(importer).resolve(specifier)]);
  return path && !isInstalledPackage(path) ? path : findFile([() => findPackageJSON(specifier, importer)]);
}

function hashTexts(texts: string[]): string {
  return hash("sha256", JSON.stringify(texts), "base64url").slice(0, VERSION_LENGTH);
}

/** Covers the module at `path` and everything that it imports with a literal specifier. */
export function hashModuleGraph(path: string): string {
  const entryPath = findSourceFile(resolve(path));
  const paths = new Set(entryPath === undefined ? [] : [entryPath]);
  const fileHashes: string[] = [];
  for (const filePath of paths) {
    const source = readFileSync(filePath, "utf8");
    fileHashes.push(hash("sha256", source));
    for (const [, specifier] of source.matchAll(SPECIFIER_PATTERN)) {
      const importedPath = resolveImport(specifier!, filePath);
      if (importedPath !== undefined) paths.add(importedPath);
    }
  }
  return hashTexts(fileHashes);
}

let mainModuleHash: string | undefined;

/** For `startNode`. The functions are included because the main module may load them by a computed path. */
export function hashProgram(
  definitions: readonly EntityDefinition[],
  otherFunctions: readonly ((...args: never[]) => unknown)[] = [],
): string {
  const functions = definitions.flatMap(({ initial, migrate, onSendFailed, cache, methods }) => [
    initial,
    migrate,
    onSendFailed?.run,
    cache?.load,
    ...methods.values().map(({ source }) => source),
  ]);
  mainModuleHash ??= process.argv[1] === undefined ? "" : hashModuleGraph(process.argv[1]);
  return hashTexts([mainModuleHash, ...[...functions, ...otherFunctions].map(String)]);
}
