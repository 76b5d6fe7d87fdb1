import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

const MAIN_PATH = fileURLToPath(new URL("store-process-main.js", import.meta.url));

/** Spawns 1 process for each role, and starts their work simultaneously once all are ready. */
export async function startStoreProcesses(url: string, roles: string[]) {
  const children = await Promise.all(
    roles.map(async (role) => {
      const child = spawn(process.execPath, [MAIN_PATH, role, url], {
        stdio: ["pipe", "pipe", "inherit"],
      });
      const exitCode = once(child, "close").then(([code]) => code as number | null);
      const kill = () => (child.kill("SIGKILL"), exitCode);
      onTestFinished(() => kill().then(() => {}));
      const output = createInterface({ input: child.stdout });
      await Promise.race([
        once(output, "line"),
        exitCode.then((code) =>
          Promise.reject(new Error(`the process for ${role} exited with ${code} before it was ready`)),
        ),
      ]);
      const lines: string[] = [];
      output.on("line", (line) => lines.push(line));
      return { stdin: child.stdin, lines, exitCode, kill, sendSignal: child.kill.bind(child) };
    }),
  );
  for (const { stdin } of children) stdin.write("start\n");
  return children;
}
