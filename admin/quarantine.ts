/** Operations on the methods that are quarantined for taking a node down. */
import {
  isSameMethod,
  type Quarantine,
  type QuarantineEntry,
  readQuarantine,
  updateQuarantine,
} from "../cluster/quarantine.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { unwrapResult } from "../store/access/read-record.ts";
import type { AdminContext } from "./context.ts";
import { parseBoolean, parseString } from "./parse-input.ts";

export interface ReleaseInput {
  type: string;
  method: string;
  /** Keeps the method quarantined on the entities that took a node down, and releases it on the others. */
  keepCulprits?: boolean | undefined;
}

export async function listQuarantine({ store }: Pick<AdminContext, "store">): Promise<Quarantine> {
  const { expired: _, ...quarantine } = unwrapResult(await readQuarantine(store)) ?? { bans: [] };
  return quarantine;
}

/** `wasIncomplete`: the record was damaged, and the entries that were lost with it are released too. */
export async function releaseQuarantine(
  { runtime, store }: Pick<AdminContext, "runtime" | "store">,
  input: ReleaseInput,
): Promise<{ released: QuarantineEntry[]; wasIncomplete?: true }> {
  const target = { type: parseString(input.type, "type"), method: parseString(input.method, "method") };
  const keepCulprits = parseBoolean(input.keepCulprits, "keepCulprits");
  const previous = await updateQuarantine(runtime, store, ({ bans: entries, expired }) => ({
    ...(expired && { expired: expired.filter((entry) => keepCulprits || !isSameMethod(target, entry)) }),
    bans: entries.flatMap((entry): QuarantineEntry[] => {
      if (!isSameMethod(target, entry)) return [entry];
      // The culprit of a widened entry has an entry of its own, except in a record of release 0.1.
      const isWidened = entry.scope === "method" && entry.cause !== undefined;
      return keepCulprits && !isWidened ? [{ ...entry, scope: "entity" }] : [];
    }),
  }));
  const released = previous.bans.filter((entry) => isSameMethod(target, entry));
  if (previous.isIncomplete) return { released, wasIncomplete: true };
  if (released.length > 0) return { released };
  const methods = [...new Set(previous.bans.map(({ type, method }) => `${type} ${method}`))];
  return throwInvalidInput(
    `${quote(`${target.type} ${target.method}`)} is not quarantined; quarantined methods: ${methods.join(", ") || "none"}`,
  );
}
