import { ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import type { Method } from "../../entity/definition.ts";

/**
 * Who can invoke a method:
 *
 *   public   clients, other entities and timers
 *   unlisted clients, through an SDK feature; it is not among the methods that users name
 *   internal other entities' sends, transactions, and the entity's own pending work
 *   peer     routers and nodes, on behalf of an admin operation
 *   local    only the entity's own pending work
 */
export type MethodAccess = "public" | "unlisted" | "internal" | "peer" | "local";

export interface MethodEntry {
  readonly method: Method;
  readonly access: MethodAccess;
}

const isUserEntry = ({ access }: MethodEntry) => access === "public" || access === "internal";
const formatNames = (methods: Method[]) => methods.map(({ name }) => name).join(", ") || "none";

/** All methods of one entity type: the user's and the system's. Every method name is resolved here. */
export class MethodTable {
  readonly publicMethods: Method[];
  /** Those that a handler can pass to `ctx`: the public and the internal ones. */
  readonly userMethods: Method[];
  private readonly typeName: string;
  private readonly entriesByName: Map<string, MethodEntry>;

  constructor(typeName: string, entries: MethodEntry[]) {
    this.typeName = typeName;
    this.entriesByName = new Map(entries.map((entry) => [entry.method.name, entry]));
    this.publicMethods = entries.filter(({ access }) => access === "public").map(({ method }) => method);
    this.userMethods = entries.filter(isUserEntry).map(({ method }) => method);
  }

  /** For a call from the network. `RpcServer` has checked that only a peer names a system method or sends. */
  getRemoteMethod(name: string, isSend: boolean): Method {
    const entry = this.entriesByName.get(name);
    if (entry?.access === "internal" && !isSend)
      throw new ShardlingError(
        "forbidden",
        `${name} is an internal command of ${this.typeName}, which no client may call`,
      );
    if (entry && entry.access !== "local") return entry.method;
    const message = `${this.typeName} has no method ${quote(name)}; it has ${formatNames(this.publicMethods)}`;
    throw new ShardlingError("unknown_method", message);
  }

  /** For a transaction's call of a participant. */
  getUserMethod(name: string): Method {
    const entry = this.entriesByName.get(name);
    if (entry && isUserEntry(entry)) return entry.method;
    const message = `${this.typeName} has no method ${quote(name)}; it has ${formatNames(this.userMethods)}`;
    throw new ShardlingError("unknown_method", message);
  }

  /** For stored pending work, which may name a command that this version of the code lacks. */
  findLocalCommand(name: string): Method | undefined {
    const entry = this.entriesByName.get(name);
    return entry?.method.kind === "command" && entry.access !== "peer" ? entry.method : undefined;
  }

  /** For a name that a handler passes to `ctx`. `usage` names the parameter in the error. */
  assertUserMethod(name: string, kind: Method["kind"], usage: string): void {
    const entry = this.entriesByName.get(name);
    if (entry?.method.kind === kind && isUserEntry(entry)) return;
    const names = formatNames(this.userMethods.filter((method) => method.kind === kind));
    throwInvalidInput(
      `${usage} needs a ${kind}, and ${this.typeName} has none named ${quote(String(name))}; it has ${names}`,
    );
  }
}
