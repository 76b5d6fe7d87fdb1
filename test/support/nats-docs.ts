import { readFileSync } from "node:fs";

/** Returns the first server configuration under a heading of docs/nats.md. */
export function readDocumentedConfig(heading: string): string {
  const page = readFileSync(new URL("../../docs/nats.md", import.meta.url), "utf8");
  const config = new RegExp(`^#+ ${heading}\n[^]*?^\`\`\`conf\n([^]*?)^\`\`\``, "m").exec(page)?.[1];
  if (config === undefined) throw new Error(`docs/nats.md has no configuration under "${heading}"`);
  return config;
}
