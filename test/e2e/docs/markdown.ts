/** Reads the project's Markdown pages. A page is identified by its path from the repository root. */
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { REPOSITORY_ROOT } from "../../support/subprocess.ts";

const CODE_BLOCK = /^```(\w*)\n(.*?)^```$/gms;

export const PAGES = globSync(["*.md", "docs/*.md", "bench/peers/README.md"], { cwd: REPOSITORY_ROOT });

export const readRepositoryFile = (path: string) => readFileSync(join(REPOSITORY_ROOT, path), "utf8");

export const removeCodeBlocks = (markdown: string) => markdown.replace(CODE_BLOCK, "");

export function getCodeBlocks(markdown: string, language: string): string[] {
  return [...markdown.matchAll(CODE_BLOCK)]
    .filter(([, blockLanguage]) => blockLanguage === language)
    .map(([, , code]) => code);
}

export const getCodeSpans = (markdown: string) =>
  [...markdown.matchAll(/`([^`]+)`/g)].map(([, code]) => code);

/** Returns the anchor that GitHub generates for each heading. */
export function getAnchors(markdown: string): string[] {
  return [...removeCodeBlocks(markdown).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

/** Returns the text between the level 2 `heading` and the next one. */
export function getSection(markdown: string, heading: string): string {
  const section = markdown.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  if (section === undefined) throw new Error(`the page has no heading "${heading}"`);
  return section;
}

/** Returns, for each table row, the code spans of each cell. */
export function getTableRows(markdown: string): string[][][] {
  return [...markdown.matchAll(/^\|(.*)\|$/gm)].map(([, row]) => row.split(/(?<!\\)\|/).map(getCodeSpans));
}
