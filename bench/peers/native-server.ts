import { spawn } from "node:child_process";

/** Runs a native server until this process exits. If the server exits first, this process throws. */
export function spawnNativeServer(path: string, args: string[], env: NodeJS.ProcessEnv = {}): void {
  const child = spawn(path, args, {
    env: { ...process.env, ...env },
    stdio: ["ignore", "ignore", "inherit"],
  });
  process.on("exit", () => child.kill("SIGKILL"));
  child.on("exit", (code, signal) => {
    throw new Error(`${path} exited with ${signal ?? code}`);
  });
}
