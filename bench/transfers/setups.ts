import type { Bank } from "./bank.ts";

/** Both accounts of a transfer are drawn from a Zipf distribution with this exponent, or are the same 2 hot accounts. */
export const TRANSFER_WORKLOADS = [0, 0.99, 1.5, "hot pair"] as const;
export type TransferWorkload = (typeof TRANSFER_WORKLOADS)[number];

export interface TransferSetup {
  name: string;
  /** The target for each Zipf workload, as a multiple of PostgreSQL's rate. */
  minRatios?: number[];
  start(directory: string): Promise<Bank>;
}

const importShardling = () => import("./shardling-bank.ts");

export const POSTGRES_SETUP: TransferSetup = {
  name: "PostgreSQL, stored function",
  start: async () => (await import("./postgres-bank.ts")).startPostgresBank(),
};

export const TRANSFER_SETUPS: TransferSetup[] = [
  POSTGRES_SETUP,
  {
    name: "Shardling, 1 node",
    minRatios: [2, 2, 4],
    start: async (directory) => (await importShardling()).startShardlingBank(directory, 1),
  },
  {
    name: "Shardling, 3 nodes",
    minRatios: [1, 1, 2],
    start: async (directory) => (await importShardling()).startShardlingBank(directory, 3),
  },
];

export const formatTransferLabel = ({ name }: TransferSetup) => `transfers: ${name}`;
