/** An entity and a transaction whose replies and logs are the input of `checkStrictSerializability`. */
import { type CommandContext, defineError, defineList, type QueryContext } from "../../../entity/index.ts";
import type { SeededRandom } from "../../support/seeded-random.ts";
import {
  applyWrite,
  createInitialKeyState,
  type KeyState,
  type MultiKeyInput,
  type MultiKeyOutput,
} from "./history.ts";

const collections = { log: defineList<string>() };

type WalletState = KeyState & { stateVersion: number };
type WalletCommandContext = CommandContext<WalletState, string, any, typeof collections>;
type WalletQueryContext = QueryContext<WalletState, string, typeof collections>;

export interface WalletRequest extends MultiKeyInput {
  /** Makes the transaction throw after its writes. */
  shouldThrow: boolean;
}

/** The methods of a participant. */
interface Wallet {
  add(write: { id: string; amount: number }): Promise<KeyState>;
  read(): Promise<KeyState>;
}

const InjectedRollback = defineError<{ states: MultiKeyOutput }>("InjectedRollback");

/**
 * For `defineEntity`. A balance may be negative. Each write is also appended to a collection.
 * A handler throws if its state was not migrated to `version`.
 */
export function createWalletDefinition(version: number) {
  function getKeyState({ stateVersion, ...keyState }: WalletState): KeyState {
    if (stateVersion !== version)
      throw new Error(`code of version ${version} got a state of version ${stateVersion}`);
    return keyState;
  }
  return {
    name: "wallet",
    version,
    initial: (): WalletState => ({ ...createInitialKeyState(), stateVersion: version }),
    migrate: (oldState: WalletState): WalletState => ({ ...oldState, stateVersion: version }),
    collections,
    commands: {
      async add(
        { state, collections }: WalletCommandContext,
        { id, amount }: { id: string; amount: number },
      ) {
        const before = getKeyState(state);
        Object.assign(state, applyWrite(before, id, amount));
        await collections.log.push(id);
        return before;
      },
    },
    queries: {
      read: ({ state }: WalletQueryContext) => getKeyState(state),
      /** Returns up to 5,000 ids of the write log, from index `start`. */
      readLog: async ({ collections }: WalletQueryContext, start: number) =>
        (await collections.log.getRange({ start, limit: 5000 })).map(([, id]) => id),
    },
  };
}

export const listWalletIds = ({ reads, writes }: MultiKeyInput) => [...reads, ...Object.keys(writes)];

/** The body of the transaction. `wallets` is in the order of `listWalletIds(request)`. */
export async function runWalletRequest(wallets: readonly Wallet[], request: WalletRequest) {
  const states: MultiKeyOutput = {};
  for (const [index, walletId] of listWalletIds(request).entries()) {
    const amount = request.writes[walletId];
    const wallet = wallets[index]!;
    states[walletId] = await (amount === undefined ? wallet.read() : wallet.add({ id: request.id, amount }));
  }
  if (request.shouldThrow) throw new InjectedRollback({ states });
  return states;
}

/** Returns the input to record. A request that throws must write nothing, so it is recorded as a read. */
export function getRecordedInput(request: WalletRequest): MultiKeyInput {
  const { id, reads, writes, shouldThrow } = request;
  return shouldThrow ? { id, reads: listWalletIds(request), writes: {} } : { id, reads, writes };
}

/** For `HistoryRecorder`: returns what a request read before it threw. */
export const getStatesFromRejection = (cause: unknown) =>
  (cause as { states?: MultiKeyOutput } | undefined)?.states;

/**
 * Returns a read-only request, a transfer, or a transfer that reads further wallets, which can expose a write skew.
 * `walletIds` must be distinct. The amounts sum to 0.
 */
export function createWalletRequest(random: SeededRandom, id: string, walletIds: string[]): WalletRequest {
  const writeCount = random.pickItem([0, 1, 2, 2, walletIds.length]);
  const writes: Record<string, number> = {};
  let totalAmount = 0;
  for (const [index, walletId] of walletIds.slice(0, writeCount).reverse().entries()) {
    const isLast = index === Math.min(writeCount, walletIds.length) - 1;
    totalAmount += writes[walletId] = isLast ? 0 - totalAmount : 1 + random.nextInteger(100);
  }
  return { id, reads: walletIds.slice(writeCount), writes, shouldThrow: random.nextBoolean(0.1) };
}
