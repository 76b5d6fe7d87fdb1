import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { CLI } from "../../examples/local-cluster.ts";

/** Runs Node.js until it exits. Rejects if the exit code is not 0. */
export const runNodeJs = (...args: string[]) => promisify(execFile)(process.execPath, args);

export const runCli = (...args: string[]) => runNodeJs(CLI, ...args);
