/** The first node that runs the timer is killed, before or after the commit. Files count runs across processes. */
import { execFileSync } from "node:child_process";
import { appendFileSync, existsSync } from "node:fs";
import { defineEntity } from "shardling";

/** A handler that calls `process.kill` is quarantined. */
const killFromOutside = () => execFileSync("sh", ["-c", `kill -9 ${process.pid}`]);

export const crashingTimer = defineEntity({
  name: "crashingTimer",
  initial: () => ({ fireCount: 0 }),
  commands: {
    scheduleTimer: (ctx, input) => ctx.schedule("timer", { method: "handleTimer", input, afterMs: 300 }),
    handleTimer(ctx, { runLogPath, eventLogPath, crashPoint }) {
      const isFirstRun = !existsSync(runLogPath);
      appendFileSync(runLogPath, "run\n");
      if (isFirstRun && crashPoint === "before") killFromOutside();
      ctx.state.fireCount++;
      ctx.emit({ eventLogPath, crashPoint });
    },
  },
  queries: { getFireCount: (ctx) => ctx.state.fireCount },
});

export function onEvent({ id, event: { eventLogPath, crashPoint } }) {
  const isFirstDelivery = !existsSync(eventLogPath);
  appendFileSync(eventLogPath, `${id}\n`);
  if (isFirstDelivery && crashPoint === "after") killFromOutside();
}
