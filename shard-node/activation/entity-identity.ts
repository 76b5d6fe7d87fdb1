import { formatEntityLabel } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import type { CallTarget } from "../../rpc/calls.ts";
import { TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import { getEntityPath, RECORD_PREFIX } from "../../store/records/keys.ts";

/** Identifies an entity within a node. A type name contains no slash. */
export const formatEntityKey = (type: string, idText: string) => `${type}/${idText}`;

export function parseEntityKey(key: string): { type: string; idText: string } {
  const slashIndex = key.indexOf("/");
  return { type: key.slice(0, slashIndex), idText: key.slice(slashIndex + 1) };
}

/** An entity's type, id and position on the hash ring. It holds no state. */
export class EntityIdentity {
  readonly definition: EntityDefinition;
  /** The canonical encoding of `id`. */
  readonly idText: string;
  /** The id as handlers see it. */
  readonly id: string | Readonly<Record<string, string>>;
  readonly keyHash: number;
  private cachedKey: string | undefined;
  private cachedRecordKey: string | undefined;

  constructor(definition: EntityDefinition, idText: string, id: EntityIdentity["id"], keyHash: number) {
    this.definition = definition;
    this.idText = idText;
    this.id = id;
    this.keyHash = keyHash;
  }

  get key(): string {
    return (this.cachedKey ??= formatEntityKey(this.definition.name, this.idText));
  }

  get target(): CallTarget {
    return { type: this.definition.name, id: this.idText, composite: typeof this.id !== "string" };
  }

  /** For messages, such as `account "alice"`. */
  get label(): string {
    // Users know neither the type of the partitions nor their ids, which start with the transaction's name.
    if (this.definition.name === TRANSACTION_TYPE)
      return `transaction ${quote(this.idText.split(/[/#]/)[0]!)}`;
    const { name, workflow } = this.definition;
    return formatEntityLabel(workflow ? `workflow ${workflow.name}` : name, this.target);
  }

  /** The entity's part of its store keys. */
  get path(): string {
    return getEntityPath(this.definition.name, this.idText);
  }

  get recordKey(): string {
    return (this.cachedRecordKey ??= RECORD_PREFIX + this.path);
  }

  get logFields(): { type: string; id: unknown } {
    return { type: this.definition.name, id: this.id };
  }
}
