/** The node's side of a live query. rpc/live-queries/cursor.ts describes the protocol. */
import { applyJitter } from "../../core/jitter.ts";
import type { Timer } from "../../core/runtime.ts";
import type { Method } from "../../entity/definition.ts";
import { type Call, Status } from "../../proto/frames.ts";
import type { RpcCallOptions } from "../../rpc/client/rpc-client.ts";
import { formatCursor, formatUpdate, MAX_POLL_WAIT_MS } from "../../rpc/live-queries/cursor.ts";
import { getQueryKey, type LiveQuery } from "../../rpc/live-queries/poll-multiplexer.ts";
import { createOverloadFailure, encodeFailure } from "../../rpc/replies.ts";
import type { ReplySink } from "../../rpc/rpc-server.ts";
import type { Activation } from "../activation/activation.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import { RemoteInvocation } from "../activation/invocation.ts";
import type { ReadTracker } from "../handlers/read-tracker.ts";
import type { StateSnapshot } from "../handlers/state-snapshot.ts";
import { createEpoch, TrackedQuery, type TrackingServices } from "./tracked-query.ts";

/** Half of a mailbox, since a commit enqueues them all at once. */
const MAX_PARKED_POLLS = 5000;

type PollServices = TrackingServices & { readonly incarnationId: string };

/** A query whose reply is prefixed with the cursor of what it read. */
export class PollInvocation extends RemoteInvocation implements ReadTracker {
  /** Undefined unless some run of the query has read more than its entity's state. */
  trackedQuery: TrackedQuery | undefined;
  private readonly services: PollServices;
  private readonly host: Activation;
  private loadNumber = 0;
  private cursorCount = 0;

  constructor(
    services: PollServices,
    activation: Activation,
    method: Method,
    call: Call,
    sink: ReplySink,
    now: number,
  ) {
    super("poll", activation, method, call, sink, now);
    this.services = services;
    this.host = activation;
  }

  get readTracker(): ReadTracker {
    return this;
  }

  /** Polls with the same key run the same query. */
  get queryKey(): string {
    return this.call.depth + getQueryKey(this.call);
  }

  private get cursor(): string {
    const epoch = this.trackedQuery?.epoch ?? `${this.services.incarnationId}.${this.loadNumber}`;
    return formatCursor({ epoch, count: this.cursorCount });
  }

  private get liveQueries(): LiveQueries {
    return this.host.getOrAddExtension(LiveQueries, () => new LiveQueries(this.services, this.host));
  }

  parkOrEnqueue(): void {
    const snapshot = this.host.committer?.record.getSnapshot();
    if (snapshot) this.updateCursor(snapshot);
    if (snapshot && this.call.since === this.cursor) this.liveQueries.park(this);
    else this.host.enqueue(this);
  }

  override startQuery(snapshot: StateSnapshot): void {
    this.updateCursor(snapshot);
  }

  callQuery(query: LiveQuery, options: RpcCallOptions): Promise<string> {
    return this.getTrackedQuery().callQuery(query, options, this.cursorCount);
  }

  expireAt(time: number): void {
    this.getTrackedQuery().expireAt(time);
  }

  override sendReply(status: Status, payload: string, tableVersion: number): void {
    if (status !== Status.ok) return super.sendReply(status, payload, tableVersion, false);
    this.trackedQuery?.pruneDependencies(this.cursorCount);
    // It may have read newer data than a run with a later cursor. With an epoch of its own, its watchers read again.
    const isOvertaken = this.cursorCount < (this.trackedQuery?.latestRunCount ?? 0);
    const cursor = isOvertaken ? formatCursor({ epoch: createEpoch(this.services), count: 0 }) : this.cursor;
    super.sendReply(status, formatUpdate(cursor, payload), tableVersion, false);
  }

  private updateCursor({ loadNumber, commitCount }: StateSnapshot): void {
    this.trackedQuery = this.host.findExtension(LiveQueries)?.findTrackedQuery(this);
    this.trackedQuery?.recordPoll();
    this.loadNumber = loadNumber;
    this.cursorCount = commitCount + (this.trackedQuery?.changeCount ?? 0);
  }

  private getTrackedQuery(): TrackedQuery {
    const isCurrent = this.host.committer?.record.getSnapshot().loadNumber === this.loadNumber;
    return (this.trackedQuery ??= this.liveQueries.trackQuery(this, isCurrent));
  }
}

/** Holds the polls that have seen the latest result, outside the mailbox, until it may have changed or their wait ends. */
class LiveQueries implements ActivationExtension {
  sizeBytes = 0;
  private readonly services: PollServices;
  private readonly activation: Activation;
  private readonly timersByPoll = new Map<PollInvocation, Timer>();
  private readonly trackedByKey = new Map<string, TrackedQuery>();

  constructor(services: PollServices, activation: Activation) {
    this.services = services;
    this.activation = activation;
  }

  get isBusy(): boolean {
    return this.timersByPoll.size > 0;
  }

  /** Over the limit it refuses the poll, so that its watchers back off. After a reply they would poll again at once. */
  park(poll: PollInvocation): void {
    if (this.timersByPoll.size >= MAX_PARKED_POLLS) {
      const message = `${poll.entity.label} has too many live queries; the limit is ${MAX_PARKED_POLLS} polls`;
      return poll.sendReply(Status.refused, encodeFailure(createOverloadFailure(message)), 0);
    }
    const { runtime } = this.services;
    const waitMs = Math.min(applyJitter(runtime, MAX_POLL_WAIT_MS), poll.timeoutMs / 2);
    this.timersByPoll.set(
      poll,
      runtime.setTimeout(waitMs, () => this.unpark(poll)),
    );
  }

  findTrackedQuery(poll: PollInvocation): TrackedQuery | undefined {
    return this.trackedByKey.size > 0 ? this.trackedByKey.get(poll.queryKey) : undefined;
  }

  /** If the poll's record is no longer loaded, the result is closed. Its epoch then makes the watchers read again. */
  trackQuery({ queryKey, depth }: PollInvocation, isCurrent: boolean): TrackedQuery {
    const existing = isCurrent && this.trackedByKey.get(queryKey);
    if (existing) return existing;
    const query: TrackedQuery = new TrackedQuery(this.services, queryKey, depth, {
      onChange: () => this.unparkPolls(query),
      onResized: (deltaBytes) => {
        this.sizeBytes += deltaBytes;
        this.activation.updateSize();
      },
      onAbandoned: () => {
        this.trackedByKey.delete(queryKey);
        query.close();
        this.unparkPolls(query);
      },
    });
    if (isCurrent) this.trackedByKey.set(queryKey, query);
    else query.close();
    return query;
  }

  onCommitted(hasNewState: boolean): void {
    if (hasNewState) this.unparkPolls();
  }

  onUnloaded(): void {
    for (const query of this.trackedByKey.values()) query.close();
    this.trackedByKey.clear();
    this.unparkPolls();
  }

  /** By default, those of every query. */
  private unparkPolls(query?: TrackedQuery): void {
    for (const poll of Array.from(this.timersByPoll.keys()))
      if (!query || poll.trackedQuery === query) this.unpark(poll);
  }

  private unpark(poll: PollInvocation): void {
    this.timersByPoll.get(poll)?.close();
    if (!this.timersByPoll.delete(poll)) return;
    poll.arrivedAt = this.services.runtime.now();
    this.activation.enqueue(poll);
  }
}
