import type { Runtime } from "./runtime.ts";

/** Admits each key once per window, and at most `maxKeyCount` keys in total. A window starts with its first key. */
export class LogThrottle {
  private readonly runtime: Pick<Runtime, "now">;
  private readonly windowMs: number;
  private readonly maxKeyCount: number;
  private readonly admittedKeys = new Set<string>();
  private windowEndMs = -Infinity;

  constructor(runtime: Pick<Runtime, "now">, windowMs: number, maxKeyCount: number) {
    this.runtime = runtime;
    this.windowMs = windowMs;
    this.maxKeyCount = maxKeyCount;
  }

  tryAdmit(key: string): boolean {
    const nowMs = this.runtime.now();
    if (nowMs >= this.windowEndMs) {
      this.windowEndMs = nowMs + this.windowMs;
      this.admittedKeys.clear();
    }
    if (this.admittedKeys.size >= this.maxKeyCount || this.admittedKeys.has(key)) return false;
    this.admittedKeys.add(key);
    return true;
  }
}
