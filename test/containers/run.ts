/**
 * `npm run test:containers [-- FILTER]`. It uses Docker if that works. Otherwise it uses Podman on stand-in images, in
 * namespaces of its own: no bridge or firewall rule is added to the machine's network, and no container outlives the run.
 */
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { createNamespaceCommand } from "./podman-settings.ts";
import { provisionPromtool } from "./promtool.ts";
import { provisionStandInImages } from "./stand-in-images.ts";

const tryDockerCommand = (...dockerArguments: string[]) => spawnSync("docker", dockerArguments).status === 0;

const engineName = tryDockerCommand("compose", "version") && tryDockerCommand("info") ? "docker" : "podman";
console.log(`container engine: ${engineName}`);
let command = [
  "npx",
  "vitest",
  "run",
  "--config",
  join(import.meta.dirname, "vitest.config.ts"),
  ...process.argv.slice(2),
];
provisionPromtool();
if (engineName === "podman") {
  provisionStandInImages();
  command = [...createNamespaceCommand(), ...command];
}
const env = { ...process.env, CONTAINER_ENGINE: engineName };
process.exitCode = spawnSync(command[0], command.slice(1), { env, stdio: "inherit" }).status ?? 1;
