import { execFileSync } from "node:child_process";

/** Returns the total resident memory of this process's descendants. */
export function readServerResidentBytes(): number {
  const processes = execFileSync("ps", ["-A", "-o", "pid=,ppid=,rss=,comm="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , , command]) => command !== "ps");
  const sumDescendantKib = (ancestorPid: string): number =>
    processes
      .filter(([, parentPid]) => parentPid === ancestorPid)
      .reduce((sum, [pid, , residentKib]) => sum + Number(residentKib) + sumDescendantKib(pid!), 0);
  return sumDescendantKib(`${process.pid}`) * 1024;
}
