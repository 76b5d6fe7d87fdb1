/** Divides the ports, name and memory of 1 command among its workers. */
import { throwInvalidInput } from "../../core/errors.ts";
import { DEFAULT_NODE_ADDRESS, MAX_PORT, parseAddress, hasPort } from "../../transport/address.ts";
import { MIN_BUDGET_BYTES } from "../../transport/memory-budget.ts";
import type { ServerSpec } from "../server-spec.ts";

const MIB = 2 ** 20;
const SUPERVISOR_MEMORY_BYTES = 96 * MIB;
const MIN_WORKER_MEMORY_BYTES = 256 * MIB;
/** V8's own ratio for a process that has a container to itself. The rest is for buffers, threads and code. */
const HEAP_FRACTION = 0.5;

export type WorkerCountFlag = number | "auto";

export interface MachineResources {
  coreCount: number;
  /** The container's limit, or else the machine's memory. */
  memoryBytes: number;
  /** The heap limit that V8 derived from `memoryBytes`. Undefined if the user has set one. */
  defaultHeapLimitBytes: number | undefined;
}

export interface WorkerPlan {
  specs: ServerSpec[];
  /** The Node.js flags to add for each worker. */
  nodeFlags: string[];
}

export function planWorkers(spec: ServerSpec, flag: WorkerCountFlag, machine: MachineResources): WorkerPlan {
  const availableBytes = machine.memoryBytes - SUPERVISOR_MEMORY_BYTES;
  const { maxMemoryBytes = Infinity } = spec.options;
  const minBudgetBytes = spec.role === "router" ? MIN_BUDGET_BYTES : 1;
  const maxCountByMachine = Math.max(1, Math.floor(availableBytes / MIN_WORKER_MEMORY_BYTES));
  const maxCountByBudget = Math.max(1, Math.floor(maxMemoryBytes / minBudgetBytes));
  const workerCount =
    flag === "auto" ? Math.min(machine.coreCount, maxCountByMachine, maxCountByBudget) : flag;
  if (workerCount > maxCountByMachine)
    throwInvalidInput(
      `--workers (${workerCount}) must be at most ${maxCountByMachine}: each needs ${MIN_WORKER_MEMORY_BYTES / MIB} MiB, ` +
        `and the memory limit is ${Math.floor(machine.memoryBytes / MIB)} MiB`,
    );
  if (workerCount > maxCountByBudget)
    throwInvalidInput(
      `--max-memory-mb (${maxMemoryBytes / MIB}) is divided among --workers (${workerCount}), and each needs ${minBudgetBytes / MIB}`,
    );
  // By default each worker would size its heap as if it had all of the memory.
  const heapBytes = (HEAP_FRACTION * Math.max(availableBytes, MIN_WORKER_MEMORY_BYTES)) / workerCount;
  const needsHeapLimit = heapBytes < (machine.defaultHeapLimitBytes ?? 0);
  return {
    specs: Array.from({ length: workerCount }, (_, index) => createWorkerSpec(spec, index, workerCount)),
    nodeFlags: needsHeapLimit ? [`--max-heap-size=${Math.floor(heapBytes / MIB)}`] : [],
  };
}

function createWorkerSpec(spec: ServerSpec, index: number, workerCount: number): ServerSpec {
  const { name, listen = DEFAULT_NODE_ADDRESS } = spec.options;
  const maxMemoryBytes = spec.options.maxMemoryBytes && spec.options.maxMemoryBytes / workerCount;
  const addSuffix = (baseName: string) => `${baseName}-${index + 1}`;
  // The workers of a router share its address, which therefore cannot be their name.
  if (spec.role === "router")
    return { ...spec, options: { ...spec.options, maxMemoryBytes, name: addSuffix(name ?? listen) } };
  const { advertise } = spec.options;
  const options = {
    ...spec.options,
    maxMemoryBytes,
    name: name && addSuffix(name),
    listen: offsetPort(listen, index, "--listen"),
    advertise: advertise && hasPort(advertise) ? offsetPort(advertise, index, "--advertise") : advertise,
  };
  return { ...spec, options };
}

/** Routers must reach the 1 node that owns a shard, so each needs a port of its own. */
function offsetPort(address: string, offset: number, flagName: string): string {
  const { host, port } = parseAddress(address);
  if (port + offset > MAX_PORT)
    throwInvalidInput(
      `worker ${offset + 1} would need port ${port + offset}; lower the port of ${flagName} (${address})`,
    );
  return port === 0 ? address : `${host}:${port + offset}`;
}
