/** The argument of `defineEntity`, and the types that infer each handler's context and input. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { CommandContext, QueryContext, SendFailure } from "./context.ts";
import type { EntityDefinition, Freshness, Handler } from "./definition.ts";
import type { IndexSpec } from "./indexes.ts";

type ValidatedInput<Schema> = Schema extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<Schema> : any;

/** A reverse mapped type: TypeScript infers each schema from `input`, and gives `run` the schema's output type. */
type MethodSpecs<Context, Schemas, Options = unknown> = {
  [Name in keyof Schemas]:
    | Handler<Context>
    | ({
        /** A Standard Schema, such as one from Zod, Valibot or ArkType, that validates the argument. */
        input?: Schemas[Name];
        run: Handler<Context, ValidatedInput<Schemas[Name]>>;
      } & Options);
};

/** The type of `ctx.id`. */
export type HandlerId<Attribute extends string> = [Attribute] extends [never]
  ? string
  : { readonly [Name in Attribute]: string };

type InferredCommandContext<
  State,
  Attribute extends string,
  Command extends string,
  Collections,
  Inputs,
> = CommandContext<
  NoInfer<State>,
  HandlerId<NoInfer<Attribute>>,
  NoInfer<Command>,
  NoInfer<Collections>,
  Inputs
>;

/**
 * The argument types of the commands that have a schema. TypeScript fixes the type of `ctx` before it reads the
 * parameters of the handlers that take `ctx`, so a parameter's annotation cannot contribute.
 */
type SchemaInputs<Schemas> = {
  [
    Name in keyof Schemas as Schemas[Name] extends StandardSchemaV1 ? Name : never
  ]: Schemas[Name] extends StandardSchemaV1 ? StandardSchemaV1.InferInput<Schemas[Name]> : never;
};

export interface EntitySpec<
  Name,
  State,
  Attribute extends string,
  Commands,
  Queries,
  CommandSchemas,
  QuerySchemas,
  Command extends string,
  Collections,
  InternalCommands,
  InternalSchemas,
  InternalCommand extends string,
  Indexes,
  IndexName extends string,
> {
  /** The type's name, unique in the cluster. It is part of every stored key, so changing it orphans the stored state. */
  name: Name;
  /** The attributes of a composite id. Default: ids are strings. */
  id?: readonly Attribute[];
  /** The id attributes that determine the shard. Entities with equal values run on the same node. Default: all of `id`. */
  shardKey?: readonly NoInfer<Attribute>[];
  /** Co-locates this entity with its aggregate root. They share a node, and still commit separately outside a transaction. */
  root?: EntityDefinition;
  /** If `false`, the state is kept only in memory, and is lost when the entity is deactivated. Default: `true`. */
  durable?: boolean;
  /** How long an idle entity stays in memory. Default: 600,000 (10 minutes). */
  idleMs?: number;
  /** Returns the state of an entity that does not exist yet. */
  initial: (id: HandlerId<NoInfer<Attribute>>) => State;
  /** Sorted maps and lists, from `defineSortedMap` and `defineList`. Unlike the state, they have no size limit. */
  collections?: Collections;
  /** Indexes by name, for `client.queryIndex`. Each is `{ key, sort?, select?, unique?, version? }`. */
  indexes?: Indexes & Record<IndexName, IndexSpec<NoInfer<State>>>;
  /** The schema version of the state. A version above 1 requires `migrate`. Default: 1. */
  version?: number;
  /** Converts a state stored at the older version `from` directly to `version`. */
  migrate?: (old: any, from: number) => NoInfer<State>;
  /** Runs as a command when the target of a `ctx.send` rejects it. Default: the message becomes a dead letter. */
  onSendFailed?: Handler<
    InferredCommandContext<
      State,
      Attribute,
      NoInfer<Command | InternalCommand>,
      Collections,
      NoInfer<SchemaInputs<CommandSchemas & InternalSchemas>>
    >,
    SendFailure
  >;
  /** The methods that may change the state, each `(ctx, input) => result` or `{ input, run }`. They run 1 at a time. */
  commands?: Commands &
    Record<Command, unknown> &
    MethodSpecs<
      InferredCommandContext<
        State,
        Attribute,
        NoInfer<Command | InternalCommand>,
        Collections,
        NoInfer<SchemaInputs<CommandSchemas & InternalSchemas>>
      >,
      CommandSchemas
    >;
  /** Commands that only timers, replies, sends, transactions and workflows can run. No client can call them. */
  internalCommands?: InternalCommands &
    Record<InternalCommand, unknown> &
    MethodSpecs<
      InferredCommandContext<
        State,
        Attribute,
        NoInfer<Command | InternalCommand>,
        Collections,
        NoInfer<SchemaInputs<CommandSchemas & InternalSchemas>>
      >,
      InternalSchemas
    >;
  /** The read-only methods, each `(ctx, input) => result` or `{ input, cache, run }`. */
  queries?: Queries &
    MethodSpecs<
      QueryContext<NoInfer<State>, HandlerId<NoInfer<Attribute>>, NoInfer<Collections>>,
      QuerySchemas,
      {
        /** Lets clients and routers cache the result. A client still reads its own writes. */
        cache?: Freshness;
      }
    >;
}
