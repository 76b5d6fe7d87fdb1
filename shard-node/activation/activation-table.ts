import type { EncodedId } from "../../core/ids.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import type { Activation } from "./activation.ts";

/** The activations of one incarnation. */
export class ActivationTable {
  count = 0;
  /** The sum of their size estimates, which they keep up to date. */
  sizeBytes = 0;
  /** By type and then by id, so that a lookup builds no key. */
  private readonly activationsByType = new Map<EntityDefinition, Map<string, Activation>>();

  find(definition: EntityDefinition, idText: string): Activation | undefined {
    return this.activationsByType.get(definition)?.get(idText);
  }

  /** A string id can equal the encoding of a composite one, so the kind of `encodedId` must be that of the type. */
  findByEncodedId(definition: EntityDefinition, { id, composite }: EncodedId): Activation | undefined {
    return composite === (definition.placement.id !== null) ? this.find(definition, id) : undefined;
  }

  add(activation: Activation): void {
    const { definition, idText } = activation.entity;
    this.activationsByType.getOrInsertComputed(definition, () => new Map()).set(idText, activation);
    this.count++;
  }

  remove({ entity }: Activation): void {
    if (this.activationsByType.get(entity.definition)?.delete(entity.idText)) this.count--;
  }

  /** The table may change during the iteration. */
  *values(): Generator<Activation, undefined> {
    for (const activationsById of this.activationsByType.values()) yield* activationsById.values();
  }
}
