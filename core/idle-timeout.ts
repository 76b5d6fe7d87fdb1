import { applyJitter } from "./jitter.ts";
import type { Runtime, Timer } from "./runtime.ts";

export interface IdleTimeoutOptions {
  tickMs: number;
  /** Shortens each tick by up to 25%, so that many connections do not tick together. */
  hasJitter?: boolean;
  getTimeoutMs: () => number;
  /** Called on each tick, before the timeout is checked. It may call `reset` or `stop`. */
  onTick?: (idleMs: number) => void;
  /** Called once, on the first tick at which `idleMs` exceeds `getTimeoutMs()`. Ticking then stops. */
  onTimeout: (idleMs: number) => void;
}

/**
 * Detects a silent peer. Idle time is counted in timer ticks, not read from a clock: a stall of this process is 1 tick,
 * so it cannot time out a response that is already in the socket's buffer.
 */
export class IdleTimeout {
  private readonly runtime: Runtime;
  private readonly options: IdleTimeoutOptions;
  private idleMs = 0;
  /** Undefined once stopped. */
  private timer: Timer | undefined;

  /** Starts ticking. */
  constructor(runtime: Runtime, options: IdleTimeoutOptions) {
    this.runtime = runtime;
    this.options = options;
    this.scheduleTick();
  }

  /** Records activity. */
  reset(): void {
    this.idleMs = 0;
  }

  stop(): void {
    this.timer?.close();
    this.timer = undefined;
  }

  private scheduleTick(): void {
    const { tickMs, hasJitter } = this.options;
    const delayMs = hasJitter ? applyJitter(this.runtime, tickMs) : tickMs;
    this.timer = this.runtime.setTimeout(delayMs, () => this.handleTick());
  }

  private handleTick(): void {
    const { tickMs, getTimeoutMs, onTick, onTimeout } = this.options;
    this.idleMs += tickMs;
    onTick?.(this.idleMs);
    if (!this.timer) return;
    if (this.idleMs <= getTimeoutMs()) return this.scheduleTick();
    this.stop();
    onTimeout(this.idleMs);
  }
}
