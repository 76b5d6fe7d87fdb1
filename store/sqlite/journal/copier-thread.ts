import { extname } from "node:path";
import { Worker } from "node:worker_threads";
import type { Slice } from "./row-copier.ts";

const WORKER_URL = new URL(`copier-worker${extname(import.meta.url)}`, import.meta.url);

/** Copies 1 slice at a time beside the writer thread. A slice and its checkpoint take tens of milliseconds. */
export class CopierThread {
  isBusy = false;
  private readonly path: string;
  private readonly onFailed: () => void;
  /** Started by the first slice, because most journals are drained before they need a pass. */
  private worker: Worker | undefined;

  constructor(path: string, onFailed: () => void) {
    this.path = path;
    this.onFailed = onFailed;
  }

  startCopy(slice: Slice): void {
    this.isBusy = true;
    (this.worker ??= this.startWorker()).postMessage(slice);
  }

  async close(): Promise<void> {
    const { worker } = this;
    if (!worker) return;
    worker.postMessage(null);
    await new Promise((resolve) => worker.once("exit", resolve));
  }

  private startWorker(): Worker {
    return new Worker(WORKER_URL, { workerData: this.path, name: "shardling journal copier" })
      .on("message", (hasSucceeded: boolean) => this.endCopy(hasSucceeded))
      .on("error", () => {
        this.worker = undefined;
        this.endCopy(false);
      });
  }

  private endCopy(hasSucceeded: boolean): void {
    this.isBusy = false;
    if (!hasSucceeded) this.onFailed();
  }
}
