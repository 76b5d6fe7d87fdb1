/** The types of entity references, derived from a definition's handlers. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type {
  CollectionDefinition,
  EntityDefinition,
  TransactionDefinition,
  WorkflowDefinition,
} from "./definition.ts";

/** The strings that a caller attaches to a call, such as the end user's id. */
export type Metadata = Readonly<Record<string, string | undefined>>;

/** The second argument of every method of an entity reference. */
export interface CallOptions {
  /** Within 24 hours, commands to an entity with the same key are applied once, and all get the first reply. */
  idempotencyKey?: string | undefined;
  /** The call's timeout, including all retries. At most 24 hours. Default: the client's `timeoutMs`. */
  timeoutMs?: number | undefined;
  /** Aborting it rejects the call with `cancelled`. A command that was already sent may still be applied. */
  signal?: AbortSignal | undefined;
  /** The end user on whose behalf the call is made, for the per-user rate limit. */
  caller?: string | undefined;
  /** The handler's `ctx.metadata`: at most 4,096 bytes as JSON. In `ctx.call`, it overrides the inherited entries. */
  metadata?: Metadata | undefined;
}

type MethodHandler<Method> = Method extends { run: infer Run } ? Run : Method;

type MethodArgument<Method> = Method extends { input: infer Schema extends StandardSchemaV1 }
  ? StandardSchemaV1.InferInput<Schema>
  : MethodHandler<Method> extends (ctx: any, ...rest: infer Rest) => unknown
    ? Rest extends []
      ? undefined
      : Rest[0]
    : never;

type MethodResult<Method> =
  MethodHandler<Method> extends (...args: any[]) => infer Result ? Awaited<Result> : never;

type MethodStub<Method, Options, Result> =
  undefined extends MethodArgument<Method>
    ? (input?: MethodArgument<Method>, options?: Options) => Result
    : (input: MethodArgument<Method>, options?: Options) => Result;

type CallStubs<Methods> = {
  readonly [Name in keyof Methods]: MethodStub<
    Methods[Name],
    CallOptions,
    Promise<MethodResult<Methods[Name]>>
  >;
};

type MethodTypes<Definition extends EntityDefinition> = NonNullable<Definition["types"]>;

/** The result of `client.entity`: each command and query as `(input, options?) => Promise<result>`. */
export type EntityReference<Definition extends EntityDefinition> = CallStubs<
  MethodTypes<Definition>["commands"]
> &
  CallStubs<MethodTypes<Definition>["queries"]>;

/** The result of `ctx.call`. */
export type QueryReference<Definition extends EntityDefinition> = CallStubs<
  MethodTypes<Definition>["queries"]
>;

export interface SendOptions<Command extends string = string> {
  /** A command of the sending entity, which is run with the result. */
  replyTo?: Command;
  /** Overrides the entries that the send inherits from `ctx.metadata`. An undefined value removes one. */
  metadata?: Metadata | undefined;
}

/** The argument type of the entity's own command `Name`, or `unknown` if `Inputs` does not have it. */
type CommandInput<Inputs, Name> = Name extends keyof Inputs ? Inputs[Name] : unknown;

/** The commands whose argument can be `Result`. A command that returns nothing replies with undefined. */
type ReplyCommand<Command extends string, Inputs, Result> = Command extends unknown
  ? [Result extends void ? undefined : Result] extends [CommandInput<Inputs, Command>]
    ? Command
    : never
  : never;

type SendStubs<Methods, Command extends string, Inputs> = {
  readonly [Name in keyof Methods]: MethodStub<
    Methods[Name],
    SendOptionsFor<Command, Inputs, MethodResult<Methods[Name]>>,
    void
  >;
};

type SendableMethods<Definition extends EntityDefinition> = MethodTypes<Definition>["commands"] &
  MethodTypes<Definition>["internalCommands"];

export type SendName<Definition extends EntityDefinition> = keyof SendableMethods<Definition> & string;

export type SendArgument<
  Definition extends EntityDefinition,
  Name extends SendName<Definition>,
> = MethodArgument<SendableMethods<Definition>[Name]>;

/** The result of `ctx.send`. */
export type SendReference<
  Definition extends EntityDefinition,
  Command extends string = string,
  Inputs = {},
> = SendStubs<SendableMethods<Definition>, Command, Inputs>;

type ParticipantStubs<Methods> = {
  readonly [Name in keyof Methods]: MethodStub<Methods[Name], never, Promise<MethodResult<Methods[Name]>>>;
};

/** An entity inside a transaction: each command, internal command and query as `(input) => Promise<result>`. */
export type ParticipantReference<Definition extends EntityDefinition> = ParticipantStubs<
  SendableMethods<Definition> & MethodTypes<Definition>["queries"]
>;

export type TransactionResult<Definition extends TransactionDefinition> = NonNullable<
  Definition["types"]
>["result"];

/** The arguments that follow a transaction's definition. */
export type TransactionArguments<
  Definition extends TransactionDefinition,
  Options,
  Input = NonNullable<Definition["types"]>["input"],
> = undefined extends Input ? [input?: Input, options?: Options] : [input: Input, options?: Options];

/** The options of a send whose result is `Result`. */
export type SendOptionsFor<Command extends string, Inputs, Result> = SendOptions<
  [keyof Inputs] extends [never] ? Command : ReplyCommand<Command, Inputs, Result>
>;

type WorkflowTypes<Definition extends WorkflowDefinition> = NonNullable<Definition["types"]>;

export type WorkflowResult<Definition extends WorkflowDefinition> = WorkflowTypes<Definition>["result"];

type ValueArguments<Value, Options> = undefined extends Value
  ? [value?: Value, options?: Options]
  : [value: Value, options?: Options];

/** The arguments that follow a run's id when it is started. */
export type WorkflowArguments<Definition extends WorkflowDefinition, Options> = ValueArguments<
  WorkflowTypes<Definition>["input"],
  Options
>;

export type SignalName<Definition extends WorkflowDefinition> = keyof WorkflowTypes<Definition>["signals"] &
  string;

/** The arguments that follow a signal's name. */
export type SignalArguments<
  Definition extends WorkflowDefinition,
  Name extends SignalName<Definition>,
  Options,
> = ValueArguments<WorkflowTypes<Definition>["signals"][Name], Options>;

export type QueryName<Definition extends EntityDefinition> = keyof MethodTypes<Definition>["queries"] &
  string;

export type QueryArgument<
  Definition extends EntityDefinition,
  Query extends QueryName<Definition>,
> = MethodArgument<MethodTypes<Definition>["queries"][Query]>;

export type QueryReply<
  Definition extends EntityDefinition,
  Query extends QueryName<Definition>,
> = MethodResult<MethodTypes<Definition>["queries"][Query]>;

/** The type of the values of each subscribable list, by its name. */
export type SubscribableLists<
  Definition extends EntityDefinition,
  Collections = MethodTypes<Definition>["collections"],
> = {
  [
    Name in keyof Collections as Collections[Name] extends { isSubscribable: true } ? Name : never
  ]: Collections[Name] extends CollectionDefinition<{ push(value: infer Value): unknown }> ? Value : never;
};

export type IndexName<Definition extends EntityDefinition> = keyof MethodTypes<Definition>["indexes"] &
  string;

type IndexFunctionResult<Index, Name extends string> =
  Index extends Record<Name, (state: any) => infer Result> ? Result : undefined;

export type IndexKeyArgument<
  Definition extends EntityDefinition,
  Name extends IndexName<Definition>,
> = NonNullable<IndexFunctionResult<MethodTypes<Definition>["indexes"][Name], "key">>;

export type IndexValue<
  Definition extends EntityDefinition,
  Name extends IndexName<Definition>,
> = IndexFunctionResult<MethodTypes<Definition>["indexes"][Name], "select">;

/** An id in a result. The attributes of a composite id are strings. */
export type IdResult<Definition extends EntityDefinition> =
  IdArgument<Definition> extends string ? string : { [Name in keyof IdArgument<Definition>]: string };

/** An id as an argument: a string, or an object with the attributes of a composite id. */
export type IdArgument<Definition extends EntityDefinition> = NonNullable<
  Definition["placement"]["id"]
>[number] extends infer Attribute extends string
  ? [Attribute] extends [never]
    ? string
    : { readonly [Name in Attribute]: string | number }
  : never;

/** JavaScript reads these properties implicitly, and awaiting, printing or serializing a reference must not make a call. */
export const RESERVED_METHOD_NAMES: ReadonlySet<string> = new Set([
  "then",
  "toJSON",
  "constructor",
  "toString",
  "valueOf",
  "__proto__",
]);

/** 30 days, which fits the wire's uint32 milliseconds. */
export const MAX_CACHE_AGE_MS = 30 * 24 * 3_600_000;
