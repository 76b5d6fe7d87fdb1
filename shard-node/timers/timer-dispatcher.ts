import { applyJitter } from "../../core/jitter.ts";
import { quote } from "../../core/text.ts";
import { NEVER } from "../../store/records/pending-work-index.ts";
import { getTimerDueAt, type ScheduledCommand } from "../../store/records/pending-work.ts";
import type { Activation } from "../activation/activation.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";
import { TimerInvocation } from "./timer-invocation.ts";

/** For a command that could not run: this node lacks its method, the mailbox is full, or it is quarantined. */
const REFUSED_RETRY_DELAY_MS = 5000;
/** So that a backlog of timers leaves space in the mailbox for callers. */
const MAX_QUEUED_COMMANDS = 256;

export type TimerServices = Pick<
  HandlerServices,
  "runtime" | "entityLog" | "errorReporter" | "entityRegistry"
>;

/** Puts one loaded record's timers and inbox messages into the mailbox when they are due. */
export class TimerDispatcher {
  queuedCount = 0;
  private readonly services: TimerServices;
  private readonly activation: Activation;
  private readonly record: LoadedRecord;
  private readonly onSettled: () => void;
  /** By sequence: the wall time before which the command is not queued again. `NEVER` while it is in the mailbox. */
  private blockedUntil: Map<number, number> | undefined;
  private isClosed = false;

  /** `onDequeued` is called whenever a command has been committed or refused. */
  constructor(services: TimerServices, activation: Activation, record: LoadedRecord, onSettled: () => void) {
    this.services = services;
    this.activation = activation;
    this.record = record;
    this.onSettled = onSettled;
  }

  /** `nextDueAt` is for the commands that are not due yet. */
  findDueCommands(wallNow: number): { dueCommands: ScheduledCommand[]; nextDueAt: number } {
    const dueCommands: ScheduledCommand[] = [];
    let nextDueAt = NEVER;
    const { pendingWork } = this.record;
    if (!pendingWork?.commands.size) return { dueCommands, nextDueAt };
    const { blockedUntil } = this;
    blockedUntil?.forEach((time, sequence) => time <= wallNow && blockedUntil.delete(sequence));
    for (const command of pendingWork.commands.toArray()) {
      const dueAt = Math.max(getTimerDueAt(command), blockedUntil?.get(command.sequence) ?? 0);
      if (dueAt <= wallNow) dueCommands.push(command);
      else nextDueAt = Math.min(nextDueAt, dueAt);
    }
    return { dueCommands, nextDueAt };
  }

  enqueueCommands(dueCommands: ScheduledCommand[]): void {
    if (dueCommands.length === 0) return;
    const commands = dueCommands
      .sort((left, right) => getTimerDueAt(left) - getTimerDueAt(right) || left.sequence - right.sequence)
      .slice(0, MAX_QUEUED_COMMANDS - this.queuedCount);
    // Enqueueing may run a handler and cause another dispatch, so all commands are claimed before any is enqueued.
    this.queuedCount += commands.length;
    const blockedUntil = (this.blockedUntil ??= new Map());
    for (const { sequence } of commands) blockedUntil.set(sequence, NEVER);
    for (const command of commands) this.enqueueCommand(command);
  }

  close(): void {
    this.isClosed = true;
  }

  private enqueueCommand(command: ScheduledCommand): void {
    const { services, activation } = this;
    const method = services.entityRegistry
      .getMethods(activation.entity.definition)
      .findLocalCommand(command.method);
    if (!method) {
      const fields = { timer: command.kind === "timer" ? command.name : undefined, method: command.method };
      services.entityLog.write(
        "warn",
        activation.entity,
        fields,
        "a timer's method is not defined on this node",
      );
      const { entity } = activation;
      const message = `${entity.definition.name} has no command ${quote(command.method)}`;
      services.errorReporter.reportFailedWork({
        kind: command.kind,
        entity,
        method: command.method,
        failure: { code: "unknown_method", message },
      });
      return this.handleSettled(command, false);
    }
    if (this.isClosed) return;
    const onReply = (hasRun: boolean) => this.handleSettled(command, hasRun);
    activation.enqueue(new TimerInvocation(services, activation, this.record, method, command, onReply));
  }

  private handleSettled({ sequence }: ScheduledCommand, hasRun: boolean): void {
    const { runtime } = this.services;
    this.queuedCount--;
    if (hasRun) this.blockedUntil!.delete(sequence);
    else this.blockedUntil!.set(sequence, runtime.wallNow() + applyJitter(runtime, REFUSED_RETRY_DELAY_MS));
    this.onSettled();
  }
}
