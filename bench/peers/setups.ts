import type { CounterFactory } from "./counter.ts";

export const DEFAULT_KEY_COUNT = 10_000;

/** "uniform": 256 calls in flight over all keys. "hotKey": the same on 1 key. "sequential": 1 call in flight. */
export type Workload = "uniform" | "hotKey" | "sequential";

export interface Setup {
  system: string;
  variant?: string;
  /** An "rpc" system has no entities, and only delivers calls. */
  kind: "shardling" | "entities" | "rpc";
  state: "volatile" | "durable";
  /** Set for a system that cannot host `DEFAULT_KEY_COUNT` entities. */
  keyCount?: number;
  workloads?: Workload[];
  /** Set only if the entities' total size far exceeds the heap's unused space. Shardling's does not at 10,000 keys. */
  measuresMemory?: boolean;
  /** Set for a system that rejects the default number of concurrent activations. */
  activationConcurrency?: number;
  /** The system makes an outbound request at start-up that cannot be disabled, so it runs with only loopback. */
  needsNetworkIsolation?: boolean;
  /** Starts servers that exit with this process. Each system is imported lazily, so a trial loads only its own. */
  start(directory: string): Promise<CounterFactory>;
}

export const formatSetupName = ({ system, variant }: Setup) => (variant ? `${system}, ${variant}` : system);
export const formatSetupLabel = (setup: Setup) => `${formatSetupName(setup)}, ${setup.state}`;
export const getWorkloads = ({ workloads, state }: Setup): Workload[] =>
  workloads ?? (state === "durable" ? ["uniform", "hotKey", "sequential"] : ["uniform", "sequential"]);

const importShardling = () => import("./shardling/start.ts");
const SHARDLING = { system: "Shardling", kind: "shardling" } as const;

export const SHARDLING_SETUPS = {
  volatile: {
    ...SHARDLING,
    state: "volatile",
    start: async (directory) => (await importShardling()).startVolatile(directory, { direct: false }),
  },
  direct: {
    ...SHARDLING,
    variant: "direct",
    state: "volatile",
    start: async (directory) => (await importShardling()).startVolatile(directory, { direct: true }),
  },
  embedded: {
    ...SHARDLING,
    variant: "embedded",
    state: "durable",
    start: async (directory) => (await importShardling()).startOnEmbedded(directory, { direct: false }),
  },
  embeddedDirect: {
    ...SHARDLING,
    variant: "embedded, direct",
    state: "durable",
    workloads: ["sequential"],
    start: async (directory) => (await importShardling()).startOnEmbedded(directory, { direct: true }),
  },
  postgres: {
    ...SHARDLING,
    variant: "PostgreSQL",
    state: "durable",
    workloads: ["uniform"],
    start: async (directory) => (await importShardling()).startOnPostgres(directory),
  },
  nats: {
    ...SHARDLING,
    variant: "3 NATS replicas",
    state: "durable",
    workloads: ["uniform"],
    start: async () => (await importShardling()).startOnNats(),
  },
} satisfies Record<string, Setup>;

const createEffectStarter = (storage: "none" | "row" | "batched") => async (directory: string) =>
  (await import("./effect/start.ts")).startEffectCluster(directory, storage);

const STATES = ["volatile", "durable"] as const;
/** These fit in 20,000 file descriptors: an object on disk uses 3, and a WebSocket 2. */
const WORKERD_KEY_COUNTS = {
  volatile: { HTTP: DEFAULT_KEY_COUNT, WebSockets: 9000 },
  durable: { HTTP: 6000, WebSockets: 3500 },
};

export const SETUPS: Setup[] = [
  ...Object.values(SHARDLING_SETUPS),
  {
    system: "Effect Cluster",
    kind: "entities",
    state: "volatile",
    measuresMemory: true,
    start: createEffectStarter("none"),
  },
  {
    system: "Effect Cluster",
    variant: "a commit a call",
    kind: "entities",
    state: "durable",
    start: createEffectStarter("row"),
  },
  {
    system: "Effect Cluster",
    variant: "batched commits",
    kind: "entities",
    state: "durable",
    start: createEffectStarter("batched"),
  },
  ...STATES.flatMap((state) =>
    (["HTTP", "WebSockets"] as const).map((transport): Setup => ({
      system: "Durable Objects",
      variant: transport,
      kind: "entities",
      state,
      keyCount: WORKERD_KEY_COUNTS[state][transport],
      measuresMemory: state === "volatile" && transport === "HTTP",
      start: async (directory) =>
        (await import("./workerd/start.ts")).startWorkerd(directory, state, transport),
    })),
  ),
  {
    system: "Restate",
    needsNetworkIsolation: true,
    kind: "entities",
    state: "durable",
    start: async (directory) => (await import("./restate/start.ts")).startRestateCounters(directory),
  },
  ...STATES.map((state): Setup => ({
    system: "rivetkit",
    kind: "entities",
    state,
    // 10,000 actors would use gigabytes of memory, and take minutes to create.
    keyCount: 300,
    activationConcurrency: 16,
    start: async (directory) => (await import("./rivet/start.ts")).startRivet(directory, state),
  })),
  {
    system: "Moleculer",
    kind: "rpc",
    state: "volatile",
    start: async () => (await import("./moleculer/start.ts")).startMoleculer(),
  },
];
