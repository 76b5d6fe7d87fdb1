import assert from "node:assert/strict";
import type { AppliedStatus } from "../call-monitor.ts";

/** Gives each command an id. Entities store the ids that they applied, which must agree with what callers were told. */
export class CommandTracker {
  /** Indexed by command id. */
  private readonly statuses: AppliedStatus[] = [];

  trackCommand(send: (commandId: number) => Promise<AppliedStatus>): Promise<AppliedStatus> {
    const commandId = this.statuses.push("unknown") - 1;
    return send(commandId).then((status) => (this.statuses[commandId] = status));
  }

  verifyAppliedIds(appliedIds: number[]): void {
    for (const [commandId, status] of this.statuses.entries()) {
      const appliedCount = appliedIds.filter((id) => id === commandId).length;
      assert(
        status === "unknown" ? appliedCount <= 1 : appliedCount === Number(status === "yes"),
        `command ${commandId} was applied ${appliedCount} times, but its caller got applied: "${status}"`,
      );
    }
  }
}
