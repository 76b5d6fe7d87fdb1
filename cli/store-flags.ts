import type { Command } from "commander";
import { DEFAULT_STORE_URL } from "../store/open-store.ts";
import { createFlag } from "./flags.ts";

export interface StoreFlags {
  store: string;
  stateStore?: string | undefined;
  cluster?: string | undefined;
  insecure?: boolean | undefined;
}

export function addStoreFlags(command: Command): Command {
  return command
    .addOption(
      createFlag("--store <url>", "file:DIR, nats://HOST:PORT or postgres://HOST/DATABASE").default(
        DEFAULT_STORE_URL,
      ),
    )
    .addOption(createFlag("--state-store <url>", "the store for entity state (default: --store)"))
    .addOption(
      createFlag("--cluster <name>", "a namespace for clusters that share a store (default: default)"),
    );
}
