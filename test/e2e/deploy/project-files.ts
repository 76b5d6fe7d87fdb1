import { readFileSync } from "node:fs";
import { join } from "node:path";
import { REPOSITORY_ROOT } from "../../support/subprocess.ts";

export const readProjectFile = (path: string) => readFileSync(join(REPOSITORY_ROOT, path), "utf8");

/** Returns the code blocks of docs/operations.md that are marked as `language`. */
export function getDocumentedBlocks(language: string): string[] {
  return [...readProjectFile("docs/operations.md").matchAll(/^```(\w+)\n([^]*?)^```/gm)]
    .filter(([, blockLanguage]) => blockLanguage === language)
    .map(([, , code]) => code);
}
