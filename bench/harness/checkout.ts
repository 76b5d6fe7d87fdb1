import { copyFileSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Build } from "./bench-cluster.ts";

export interface Checkout<Module> extends Build {
  modulePath: string;
  entities: Module;
}

/** Creates a project in which "shardling" resolves to `checkoutDirectory`, with a copy of the module at `sourcePath`. */
export async function loadCheckout<Module>(
  checkoutDirectory: string,
  projectDirectory: string,
  sourcePath: string,
): Promise<Checkout<Module>> {
  const cliPath = join(checkoutDirectory, "dist/cli/main.js");
  if (!existsSync(cliPath))
    throw new Error(`${cliPath} does not exist; run "npm ci" in ${checkoutDirectory} to build it`);
  mkdirSync(join(projectDirectory, "node_modules"), { recursive: true });
  symlinkSync(checkoutDirectory, join(projectDirectory, "node_modules/shardling"));
  writeFileSync(join(projectDirectory, "package.json"), JSON.stringify({ type: "module" }));
  const modulePath = join(projectDirectory, "entities.ts");
  copyFileSync(sourcePath, modulePath);
  const clientPath = createRequire(modulePath).resolve("shardling/client");
  const { connect } = (await import(pathToFileURL(clientPath).href)) as Pick<Build, "connect">;
  const entities = (await import(pathToFileURL(modulePath).href)) as Module;
  return { cliPath, connect, modulePath, entities };
}
