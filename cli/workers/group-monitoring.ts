/** Combines the readiness and metrics of a supervisor's workers. */
import type { Runtime } from "../../core/runtime.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { MetricFamily, MonitoringSource } from "../../server/monitoring-source.ts";
import type { Supervisor, Worker, WorkerSlot } from "./supervisor.ts";

/** Below the timeouts of the example probes and of a default scrape, and above a router's wait for a failed store. */
const QUERY_TIMEOUT_MS = 4000;

export function createGroupSource(
  runtime: Runtime,
  supervisor: Pick<Supervisor, "slots" | "isStopping">,
  role: "node" | "router",
): MonitoringSource {
  const { slots } = supervisor;
  /** Undefined if the worker is down or does not respond. */
  const queryWorker = async <Result>({ worker }: WorkerSlot, query: (worker: Worker) => Result) =>
    worker &&
    (await withTimeout(runtime, QUERY_TIMEOUT_MS, Promise.try(query, worker)).catch(() => undefined));
  return {
    async isReady() {
      if (supervisor.isStopping) return false;
      const checks = slots.map(async (slot) => {
        if (!(await queryWorker(slot, (worker) => worker.isReady()))) throw new Error("not ready");
      });
      // Any worker of a router can serve a connection. A rolling update must wait for every worker of a node.
      return (role === "router" ? Promise.any(checks) : Promise.all(checks)).then(
        () => true,
        () => false,
      );
    },
    async collectMetrics() {
      const familiesBySlot = await Promise.all(
        slots.map(async (slot) => {
          const families = (await queryWorker(slot, (worker) => worker.collectMetrics())) ?? [];
          return [...createSlotFamilies(slot, families.length > 0), ...families].map((family) =>
            addWorkerLabel(family, slot.workerNumber),
          );
        }),
      );
      return [...Map.groupBy(familiesBySlot.flat(), ({ name }) => name).values()].map((families) => ({
        ...families[0]!,
        values: families.flatMap(({ values }) => values),
      }));
    },
  };
}

function createSlotFamilies({ restartCount }: WorkerSlot, isUp: boolean): MetricFamily[] {
  return [
    {
      name: "shardling_worker_up",
      help: "1 if the worker answered this scrape.",
      type: "gauge",
      values: [{ value: Number(isUp) }],
    },
    {
      name: "shardling_worker_restarts_total",
      help: "Restarts of the worker by its supervisor.",
      type: "counter",
      values: [{ value: restartCount }],
    },
  ];
}

function addWorkerLabel(family: MetricFamily, workerNumber: number): MetricFamily {
  const values = family.values.map((sample) => ({
    ...sample,
    labels: { ...sample.labels, worker: workerNumber },
  }));
  return { ...family, values };
}
