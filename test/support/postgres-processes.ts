/** Each PostgreSQL process has its own process group, so a signal must be sent to each of them. */
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";

function readParentPid(pid: number): number | undefined {
  try {
    return Number(readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)!.split(" ")[1]);
  } catch {
    return undefined;
  }
}

export function listChildPids(parentPid: number): number[] {
  if (!existsSync("/proc/self/stat"))
    return execFileSync("pgrep", ["-P", `${parentPid}`], { encoding: "utf8" })
      .trim()
      .split("\n")
      .map(Number);
  return readdirSync("/proc")
    .map(Number)
    .filter((pid) => Number.isInteger(pid) && readParentPid(pid) === parentPid);
}

export function sendSignal(pids: number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // The process has already exited.
    }
  }
}
