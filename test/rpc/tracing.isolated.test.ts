import { context, createTraceState, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { beforeEach, expect, test } from "vitest";
import { defineEntity, defineTask, defineWorkflow } from "../../entity/index.ts";
import { useSharedCluster } from "../harness/in-process-cluster.ts";
import { sendHttpRequest } from "../support/http-requests.ts";
import { waitUntil } from "../support/wait-until.ts";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer("test");

const notify = defineTask({ name: "notify", run: () => tracer.startSpan("provider call").end() });
const forwarder = defineEntity({
  name: "forwarder",
  initial: () => 0,
  commands: {
    async forward(ctx, targetId: string) {
      await ctx.call(forwarder, targetId).peek();
      tracer.startSpan("user work").end();
      ctx.send(forwarder, targetId).receive();
      ctx.enqueueTask(notify);
    },
    receive: (ctx) => ++ctx.state,
    fail() {
      throw new Error("secret");
    },
  },
  queries: { peek: (ctx) => ctx.state },
});
const flow = defineWorkflow({
  name: "flow",
  async run(ctx) {
    await ctx.runStep("work", () => tracer.startSpan("step work").end());
    await ctx.callEntity("fail", forwarder, "c").fail();
  },
});
const cluster = useSharedCluster({ entities: [forwarder, notify, flow] });
beforeEach(() => exporter.reset());

async function getSpanChain(name: string): Promise<string[]> {
  await waitUntil(() => exporter.getFinishedSpans().some((span) => span.name === name));
  const spans = exporter.getFinishedSpans();
  const chain = [];
  for (let span = spans.find((candidate) => candidate.name === name); span;) {
    chain.unshift(span.name);
    const parentSpanId = span.parentSpanContext?.spanId;
    span = spans.find((candidate) => candidate.spanContext().spanId === parentSpanId);
  }
  return chain;
}

test("one trace spans the client, the router, the handler, and the handler's calls and sends", async () => {
  await tracer.startActiveSpan("checkout", (span) =>
    cluster.client
      .entity(forwarder, "a")
      .forward("b")
      .finally(() => span.end()),
  );
  const chainToHandler = [
    "checkout",
    "call forwarder.forward",
    "route forwarder.forward",
    "handle forwarder.forward",
  ];
  expect(await getSpanChain("user work")).toEqual([...chainToHandler, "user work"]);
  expect(await getSpanChain("handle forwarder.task:notify")).toEqual([
    ...chainToHandler,
    "handle forwarder.task:notify",
  ]);
  expect((await getSpanChain("provider call")).at(-2)).toBe("handle forwarder.task:notify");
  expect(await getSpanChain("handle forwarder.peek")).toEqual([
    ...chainToHandler,
    "call forwarder.peek",
    "handle forwarder.peek",
  ]);
  expect(await getSpanChain("handle forwarder.receive")).toEqual([
    ...chainToHandler,
    "handle forwarder.receive",
  ]);
});

test("a failure sets its error code on each span, and no span contains the entity id or the error message", async () => {
  await expect(cluster.client.entity(forwarder, "private-id").fail()).rejects.toThrow("secret");
  expect(await getSpanChain("handle forwarder.fail")).toHaveLength(3);
  const recordedSpans = exporter
    .getFinishedSpans()
    .map(({ attributes, status, events }) => ({ attributes, status, events }));
  expect(recordedSpans.map(({ attributes }) => attributes["error.type"])).toEqual([
    "rejected",
    "rejected",
    "rejected",
  ]);
  expect(JSON.stringify(recordedSpans)).not.toMatch(/secret|private-id/);
});

test("an HTTP call joins the trace in its traceparent header", async () => {
  const { httpAddress } = await cluster.addRouter({ http: "127.0.0.1:0" });
  const traceId = "ab".repeat(16);
  await sendHttpRequest(httpAddress!, "/v1/entities/forwarder/c/peek", {
    headers: { traceparent: `00-${traceId}-${"cd".repeat(8)}-01` },
  });
  expect(await getSpanChain("handle forwarder.peek")).toEqual([
    "call forwarder.peek",
    "handle forwarder.peek",
  ]);
  expect(exporter.getFinishedSpans().map((span) => span.spanContext().traceId)).toEqual([traceId, traceId]);
});

test("a later traceparent version and its tracestate reach the handler, its calls and its sends", async () => {
  const { httpAddress } = await cluster.addRouter({ http: "127.0.0.1:0" });
  const traceId = "ef".repeat(16);
  const tracestate = `first=${"x".repeat(200)},second=2`;
  await sendHttpRequest(httpAddress!, "/v1/entities/forwarder/d/forward", {
    headers: { traceparent: `01-${traceId}-${"cd".repeat(8)}-01-future`, tracestate },
    body: '"e"',
  });
  for (const name of ["user work", "handle forwarder.peek", "handle forwarder.receive"]) {
    const span = await waitUntil(() =>
      exporter.getFinishedSpans().find((candidate) => candidate.name === name),
    );
    expect(span.spanContext().traceId).toBe(traceId);
    expect(span.spanContext().traceState?.serialize()).toBe(tracestate);
  }
});

test("an SDK call carries the tracestate of the active span through the router", async () => {
  const parent = {
    traceId: "12".repeat(16),
    spanId: "34".repeat(8),
    traceFlags: 1,
    traceState: createTraceState("a=1"),
  };
  await context.with(trace.setSpanContext(context.active(), parent), () =>
    cluster.client.entity(forwarder, "f").peek(),
  );
  expect(await getSpanChain("handle forwarder.peek")).toHaveLength(3);
  const traceStates = exporter.getFinishedSpans().map((span) => span.spanContext().traceState?.serialize());
  expect(traceStates).toEqual(["a=1", "a=1", "a=1"]);
});

test("a workflow's steps and calls are in the trace that started its run", async () => {
  await cluster.client.startWorkflow(flow, "1");
  const chainToRun = ["call", "route", "handle"].map((hop) => `${hop} shardling.workflow.flow.start`);
  const stepChain = await getSpanChain("step work");
  expect(stepChain).toEqual([...chainToRun, "handle shardling.workflow.flow.runStep", "step work"]);
  expect(await getSpanChain("handle forwarder.fail")).toEqual([...chainToRun, "handle forwarder.fail"]);
});
