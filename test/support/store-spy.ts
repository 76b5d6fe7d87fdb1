import { putIndividually } from "../../store/put-group.ts";
import type { Store } from "../../store/store.ts";

type Operation = "get" | "peek" | "put" | "remove" | "list";

export interface Interception {
  /** The keys of the operations that have matched so far. */
  keys: string[];
  /** Stops intercepting, and resumes the blocked operations. */
  release(): void;
}

export interface InterceptionOptions {
  /** Matches only the operations of the server with this name. */
  server?: string;
  /** Intercepts the result of an operation after the store has executed it. */
  afterExecution?: boolean;
}

interface Rule extends Interception, InterceptionOptions {
  operation: Operation;
  keyPrefix: string;
  /** Resolves on `release`. Undefined for a rule that only records. */
  unblocked: Promise<void> | undefined;
}

/** Records and blocks the operations that servers run on their store. */
export class StoreSpy {
  private readonly rules = new Set<Rule>();

  recordOperations(operation: Operation, keyPrefix: string, options: InterceptionOptions = {}): Interception {
    return this.addRule(operation, keyPrefix, options, undefined);
  }

  blockOperations(operation: Operation, keyPrefix: string, options: InterceptionOptions = {}): Interception {
    return this.addRule(operation, keyPrefix, options, Promise.withResolvers());
  }

  releaseAll(): void {
    for (const rule of this.rules) rule.release();
  }

  /** Returns a plain object, so that a test can replace one method with a spread. */
  wrapStore(store: Store, server: string): Store {
    const interceptOperation =
      (operation: Operation) =>
      async (key: string, ...otherArguments: unknown[]) => {
        for (const unblocked of this.applyRules(operation, key, server, false)) await unblocked;
        const result = await Reflect.apply(store[operation], store, [key, ...otherArguments]);
        for (const unblocked of this.applyRules(operation, key, server, true)) await unblocked;
        return result;
      };
    return {
      get: interceptOperation("get"),
      peek: interceptOperation("peek"),
      put: interceptOperation("put"),
      putGroup(group) {
        return putIndividually(this, group);
      },
      remove: interceptOperation("remove"),
      list: interceptOperation("list"),
      commit: store.commit.bind(store),
      readSnapshot: store.readSnapshot.bind(store),
      checkIntegrity: store.checkIntegrity.bind(store),
      checkAtomicCommits: () => store.checkAtomicCommits?.(),
      watch: store.watch.bind(store),
      close: store.close.bind(store),
      supportsLiveSnapshot: store.supportsLiveSnapshot,
      listingsMayLag: store.listingsMayLag,
    };
  }

  private addRule(
    operation: Operation,
    keyPrefix: string,
    options: InterceptionOptions,
    barrier: { promise: Promise<void>; resolve: () => void } | undefined,
  ): Interception {
    const release = () => {
      this.rules.delete(rule);
      barrier?.resolve();
    };
    const rule: Rule = { ...options, operation, keyPrefix, keys: [], unblocked: barrier?.promise, release };
    this.rules.add(rule);
    return rule;
  }

  /** Records `key` in each matching rule, and returns the promises that the operation must await. */
  private applyRules(operation: Operation, key: string, server: string, afterExecution: boolean) {
    const matchingRules = [...this.rules].filter(
      (rule) =>
        rule.operation === operation &&
        key.startsWith(rule.keyPrefix) &&
        (rule.server ?? server) === server &&
        (rule.afterExecution ?? false) === afterExecution,
    );
    for (const rule of matchingRules) rule.keys.push(key);
    return matchingRules.flatMap((rule) => rule.unblocked ?? []);
  }
}
