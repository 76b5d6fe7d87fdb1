// oxlint-disable unicorn/no-new-array -- it is the fastest way to allocate.
import { execFileSync } from "node:child_process";
import { setImmediate as yieldToEventLoop, setTimeout as sleep } from "node:timers/promises";
import { defineEntity } from "shardling";

const retained = [];

const faultsByKind = {
  loop() {
    for (;;);
  },
  allocatingLoop() {
    for (;;) retained[0] = new Array(100);
  },
  heapExhaustion() {
    for (;;) retained.push(new Array(100_000).fill(0));
  },
  async asyncHeapExhaustion() {
    for (; ; await yieldToEventLoop()) retained.push(new Array(100_000).fill(0));
  },
  /** The child process exits once its parent has. */
  async nativeCall() {
    await sleep(1);
    execFileSync("sh", ["-c", `while kill -0 ${process.pid}; do sleep 0.2; done`], { stdio: "ignore" });
  },
  exit: () => process.exit(3),
  abort: () => process.abort(),
  kill: () => process.kill(process.pid, "SIGKILL"),
  /** Like a crash in native code, it leaves no evidence. */
  nativeCrash: () => execFileSync("sh", ["-c", `kill -9 ${process.pid}`]),
};

/** Each kind is a command, which is harmless unless its argument is "poison". */
export const account = defineEntity({
  name: "account",
  initial: () => ({ count: 0 }),
  commands: {
    ...Object.fromEntries(
      Object.entries(faultsByKind).map(([kind, causeFault]) => [
        kind,
        (ctx, input) => (input === "poison" ? causeFault() : ++ctx.state.count),
      ]),
    ),
    schedulePoison: (ctx, method) => ctx.schedule("poison", { method, input: "poison", afterMs: 100 }),
    leak: () => retained.push(new Array(100_000).fill(0)),
    emitPoison: (ctx) => ctx.emit("poison"),
    async incrementAt(ctx, dueAt) {
      if (dueAt > Date.now()) await sleep(dueAt - Date.now());
      ctx.state.incrementedAt = Date.now();
      return ++ctx.state.count;
    },
    scheduleIncrement: (ctx, at) => ctx.schedule("increment", { method: "incrementAt", input: 0, at }),
  },
  queries: { getState: (ctx) => ctx.state },
});

export function onEvent({ event }) {
  if (event === "poison") process.exit(3);
}
