import type { LoadedRecord } from "../persistence/loaded-record.ts";

/**
 * A feature's state in one activation: pending work, long polls or a cache entry. The activation knows its extensions
 * only through this interface. An extension is added on first use and lasts as long as the activation.
 */
export interface ActivationExtension {
  /** While true, the activation is not idle, and so is not passivated. */
  readonly isBusy: boolean;
  /**
   * Set if its work is stored and resumes after reactivation, so that memory pressure may passivate it although it is
   * busy. It is the monotonic time at which the record was loaded.
   */
  readonly resumableSince?: number | undefined;
  /** While true, memory pressure never passivates the activation, because that would abort user code. */
  readonly isPinned?: boolean;
  /** An estimate, which counts towards `maxMemoryBytes`. */
  readonly sizeBytes?: number;
  /** The record has been loaded, or reloaded after a write conflict. */
  onLoaded?(): void;
  onCommitted?(hasNewState: boolean): void;
  /** The activation has no pending invocation. */
  onIdle?(): void;
  /** The entity's shard is moving. The handoff waits for what this commits. `onUnloaded` follows. */
  onHandoff?(): void;
  /** The loaded record takes no more work, because of a write conflict or deactivation. It may be called repeatedly. */
  onUnloaded?(): void;
  /** `isInterrupted` is true if the activation was neither idle nor handing off its shard. */
  onDeactivated?(isInterrupted: boolean): void;
}

export type ExtensionClass<Extension> = new (...parameters: never[]) => Extension;

/** The part of an activation that a system method can reach. */
export interface ExtensionHost {
  /** Undefined unless the activation is active. */
  readonly committer: { readonly record: LoadedRecord } | undefined;
  /** Returns the activation's instance of `extensionClass`. It calls `create` if there is none. */
  getOrAddExtension<Extension extends ActivationExtension>(
    extensionClass: ExtensionClass<Extension>,
    create: () => Extension,
  ): Extension;
  /** Call it after an extension's `sizeBytes` has changed. */
  updateSize(): void;
}
