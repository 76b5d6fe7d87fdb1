/**
 * The collections of one run of one handler. No write is lost in silence, awaited or not: the handler ends only after
 * every operation has, and fails if any operation failed, even if it caught that error.
 */
import { sumBy } from "../../core/collections/sum.ts";
import { ShardlingError } from "../../core/errors.ts";
import { yieldToEventLoop } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import type { CollectionDefinition } from "../../entity/definition.ts";
import { createUnreadableError } from "../../store/unreadable-error.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { PageReader, type PageServices } from "../pages/page-reader.ts";
import type { PageSet } from "../pages/page-set.ts";
import { createEntryChange } from "./changes.ts";
import type { CollectionAccess } from "./collection-handle.ts";
import {
  type CollectionChange,
  CollectionSet,
  createEmptyCollection,
  formatListKey,
} from "./collection-set.ts";
import { CollectionDraft } from "./draft.ts";
import { decodeEntry, encodeEntry } from "./entry-codec.ts";
import { MAX_COMMAND_CHANGE_BYTES } from "./limits.ts";
import { ListHandle } from "./list.ts";
import { SortedMapHandle } from "./sorted-map.ts";
import type { KeyRange } from "./tree-search.ts";

/** An operation that needs no page settles in microtasks, so a loop of them would otherwise block the event loop. */
const COST_PER_YIELD = 256;
/** Any other operation costs 1. */
const RANGE_COST = 32;

export interface CollectionSource {
  readonly collections?: CollectionSet | undefined;
  readonly pageSet?: PageSet | undefined;
}

/** The handler's `Execution`. */
export interface SessionOwner {
  readonly services: PageServices;
  readonly entity: EntityIdentity;
  assertRunning(): void;
  /** `action` completes the message "a query cannot …". */
  assertWritable(action: string): void;
}

export class CollectionSession {
  /** The first failure of an operation. `operation` is such as `seats.set`. */
  failure: { operation: string; error: unknown } | undefined;
  private readonly owner: SessionOwner;
  private readonly base: CollectionSet;
  /** Undefined if the entity has no page, and after `close`. */
  private reader: PageReader | undefined;
  private handlesByName: object | undefined;
  private readonly drafts: CollectionDraft[] = [];
  private pendingOperations: Set<Promise<unknown>> | undefined;
  private costSinceYield = 0;

  /** It pins the pages at once, since the handler may first use a collection after an `await`. */
  constructor(owner: SessionOwner, { collections, pageSet }: CollectionSource, isQuery: boolean) {
    const { services, entity } = owner;
    this.owner = owner;
    this.base = collections ?? CollectionSet.EMPTY;
    if (pageSet)
      this.reader = new PageReader(
        services,
        entity,
        pageSet,
        isQuery ? pageSet.committedVersion : pageSet.version,
      );
  }

  /** `ctx.collections`. */
  get handles(): object {
    if (this.handlesByName) return this.handlesByName;
    const handlesByName: Record<string, unknown> = {};
    for (const [name, definition] of this.owner.entity.definition.collections!) {
      const access = this.createAccess(name, definition);
      handlesByName[name] = definition.kind === "list" ? new ListHandle(access) : new SortedMapHandle(access);
    }
    return (this.handlesByName = handlesByName);
  }

  /** For a system method. It reads no page, and so does not maintain the collection's `size`. A null text deletes. */
  stageEntries(name: string, entries: Iterable<[key: string, text: string | null]>): void {
    const draft = this.createDraft(name);
    for (const [key, text] of entries) draft.stageChange(createEntryChange(key, text));
  }

  /** For a system method, which gets the entries' texts. As `scanEntries` of tree-search.ts. */
  scanEntries(
    name: string,
    range: KeyRange,
    visit: (key: string, text: string) => boolean,
  ): Promise<boolean> {
    const draft = this.createDraft(name);
    return this.runOperation(name, "scan", () => draft.scanRange(range, visit));
  }

  /** For a system method that must be synchronous. It may be called once per list. */
  appendEntry(listName: string, text: string): void {
    const draft = this.createDraft(listName);
    draft.stageChange(createEntryChange(formatListKey(draft.size++), text));
  }

  get isUsed(): boolean {
    return this.handlesByName !== undefined;
  }

  /** Resolves to the handler's result once no operation is pending, and no continuation of one can start another. */
  async waitForOperations(result: unknown): Promise<unknown> {
    const value: unknown = await result;
    do {
      if (this.pendingOperations?.size) await Promise.all(this.pendingOperations);
      await new Promise<void>((resolve) => this.owner.services.runtime.nextTick(resolve));
    } while (this.pendingOperations?.size);
    return value;
  }

  /** Undefined if the handler has changed no collection. */
  createChanges(): CollectionChange[] | undefined {
    // It started in the microtasks between `waitForOperations` and this call, so its draft is incomplete.
    if (this.pendingOperations?.size)
      throw new Error("an operation on a collection started after the handler had returned; await it");
    const changes = this.drafts.flatMap((draft) => draft.createChange() ?? []);
    return changes.length > 0 ? changes : undefined;
  }

  close(): void {
    this.reader?.[Symbol.dispose]();
    this.reader = undefined;
  }

  private createDraft(name: string): CollectionDraft {
    return this.createAccess(name, this.owner.entity.definition.collections!.get(name)!).draft;
  }

  private createAccess(name: string, { kind, migrate }: CollectionDefinition): CollectionAccess {
    const { owner } = this;
    const { version } = owner.entity.definition;
    const stored = this.base.findCollection(name) ?? createEmptyCollection(name, kind);
    if (stored.kind !== kind)
      this.failure ??= {
        operation: name,
        error: createUnreadableError(
          `collection ${quote(name)} of ${owner.entity.label}`,
          `it is stored as a ${stored.kind}, but defined as a ${kind}`,
        ),
      };
    const draft = new CollectionDraft(stored, {
      readPage: (id) => (owner.assertRunning(), this.reader!.readPage(id)),
    });
    this.drafts.push(draft);
    const assertWritable = () => owner.assertWritable(`change collection ${quote(name)}`);
    const stageChange = (key: string, text: string | null) => {
      assertWritable();
      draft.stageChange(createEntryChange(key, text));
      this.checkStagedBytes();
    };
    return {
      draft,
      runOperation: (method, operation) => this.runOperation(name, method, operation),
      assertWritable,
      setEntry: (key, value) => stageChange(key, encodeEntry(value, version)),
      deleteEntry: (key) => stageChange(key, null),
      decodeEntry: (text) => decodeEntry(text, version, migrate),
    };
  }

  private runOperation<Result>(
    name: string,
    method: string,
    operation: () => Result | Promise<Result>,
  ): Promise<Result> {
    // It throws instead of rejecting, so that a write after the handler's end is logged as an uncaught error.
    this.owner.assertRunning();
    let result = Promise.try(operation);
    this.costSinceYield += method === "getRange" ? RANGE_COST : 1;
    if (this.costSinceYield >= COST_PER_YIELD) {
      const { interceptor, runtime } = this.owner.services;
      this.costSinceYield = 0;
      result = result.finally(() => interceptor.runAsNode(() => yieldToEventLoop(runtime)));
    }
    const pendingOperations = (this.pendingOperations ??= new Set());
    const completion: Promise<unknown> = result.then(
      () => pendingOperations.delete(completion),
      (error: unknown) => {
        this.failure ??= { operation: `${name}.${method}`, error };
        pendingOperations.delete(completion);
      },
    );
    pendingOperations.add(completion);
    return result;
  }

  private checkStagedBytes(): void {
    const stagedBytes = sumBy(this.drafts, (draft) => draft.stagedBytes);
    if (stagedBytes <= MAX_COMMAND_CHANGE_BYTES) return;
    const message = `the command's changes to collections have ${stagedBytes} bytes; the limit is ${MAX_COMMAND_CHANGE_BYTES}`;
    throw new ShardlingError("too_large", message);
  }
}
