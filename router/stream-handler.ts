/** Handles the calls that SDK clients send on frame streams. */
import { encodeJson } from "../core/codec/json-text.ts";
import { ShardlingError } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { tableCodec } from "../placement/shard-table-codec.ts";
import { type Call, type Reply, Status } from "../proto/frames.ts";
import { authenticateClientCall } from "../rpc/call-origin.ts";
import type { PollMultiplexer } from "../rpc/live-queries/poll-multiplexer.ts";
import { createRefusedReply, createReply, createRetryReply } from "../rpc/replies.ts";
import type { CallAttempt, CallSender, ConnectionAffinity } from "../rpc/routing/call-sender.ts";
import type { TableSource } from "../rpc/routing/shard-dispatcher.ts";
import type { CallHandler, ReplySink } from "../rpc/rpc-server.ts";
import { isSystemMethod } from "../rpc/system-methods.ts";
import { endSpanWithReply, type Span, startSpan } from "../rpc/tracing.ts";
import { checkCall, getAccountedBytes } from "../rpc/validation.ts";
import type { MemoryBudget } from "../transport/memory-budget.ts";
import type { CallAdmission } from "./admission.ts";
import type { RouterLoadMeter } from "./load-meter.ts";

/** A router has 1 connection per node, so it needs no affinity. */
const NO_AFFINITY: ConnectionAffinity = { connection: undefined, inFlightCount: 0 };

class ForwardedAttempt implements CallAttempt {
  readonly call: Call;
  readonly deadline: number;
  span: Span | undefined;
  /** Set once the call counts against it. */
  budget: MemoryBudget | undefined;
  /** The inbound `call.tag`. The call is forwarded without copying, so the outbound connection overwrites that field. */
  private readonly correlationId: number;
  private readonly arrivedAt: number;
  private readonly sink: ReplySink;
  private readonly meter: RouterLoadMeter | undefined;

  constructor(call: Call, arrivedAt: number, sink: ReplySink, meter: RouterLoadMeter | undefined) {
    this.call = call;
    this.deadline = arrivedAt + call.timeoutMs;
    this.correlationId = call.tag;
    this.arrivedAt = arrivedAt;
    this.sink = sink;
    this.meter = meter;
    meter?.recordArrival();
  }

  onReply(reply: Reply): void {
    this.budget?.add(-getAccountedBytes(this.call));
    this.meter?.recordReply(reply, this.arrivedAt, this.deadline);
    if (this.span) endSpanWithReply(this.span, reply);
    reply.tag = this.correlationId;
    this.sink.sendReply(reply);
  }
}

interface StreamHandlerDependencies {
  sender: CallSender;
  multiplexer: PollMultiplexer;
  tableSource: TableSource;
  meter: RouterLoadMeter;
  admission: CallAdmission;
  budget: MemoryBudget;
}

export function createStreamHandler(dependencies: StreamHandlerDependencies): CallHandler {
  const { sender, multiplexer, tableSource, meter, admission, budget } = dependencies;
  return {
    onCall(call, sink, now, peer) {
      const isPoll = call.since !== "";
      // Long polls are not metered, because they would distort the latency metrics.
      const attempt = new ForwardedAttempt(call, now, sink, isPoll ? undefined : meter);
      try {
        checkCall(call);
        // Nodes never send through a router, so every call is a client's, whatever its permissions.
        const forgeryError = authenticateClientCall(call, peer);
        if (forgeryError) throw forgeryError;
        // A router calls system methods only for admin operations.
        if (isSystemMethod(call.method))
          throw new ShardlingError(
            "unknown_method",
            `${quote(call.method)} is a system method, which no client may call`,
          );
      } catch (error) {
        return attempt.onReply(createRefusedReply(error as ShardlingError));
      }
      if (call.traceparent !== "") attempt.span = startSpan(call, "route");
      const sizeBytes = getAccountedBytes(call);
      const refusal = admission.admitOrRefuse(call, sizeBytes, peer, now);
      if (refusal) return attempt.onReply(refusal);
      // The multiplexer counts the memory of polls.
      if (isPoll) return servePoll(multiplexer, attempt);
      (attempt.budget = budget).add(sizeBytes);
      sender.send(attempt, NO_AFFINITY);
    },
    getTableJson: () => tableSource.table && encodeJson(tableCodec, tableSource.table),
  };
}

/** Replies to a client's poll from the router's shared poll of that query. */
function servePoll(multiplexer: PollMultiplexer, attempt: CallAttempt): void {
  multiplexer.waitForUpdate(attempt.call, attempt.call.since).then(
    (update) => attempt.onReply(createReply(Status.ok, update)),
    (error: ShardlingError) =>
      attempt.onReply(
        error.code === "cancelled" ? createRetryReply("the router is stopping") : createRefusedReply(error),
      ),
  );
}
