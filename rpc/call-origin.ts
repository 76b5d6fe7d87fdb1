/**
 * `call.origin` is the source of `ctx.caller`. A token's name and a type's name contain neither "/" nor ":".
 *
 *   NAME or ""      a client, by the name of its token
 *   TYPE/ID         an entity with a string id
 *   TYPE:JSON       an entity with a composite id
 */
import { ShardlingError } from "../core/errors.ts";
import { decodeId, ENTITY_CALLER_PREFIX } from "../core/ids.ts";
import type { Caller } from "../entity/context.ts";
import type { Call } from "../proto/frames.ts";
import type { Peer } from "../transport/network.ts";
import type { CallTarget } from "./calls.ts";

const SEPARATOR_PATTERN = /[/:]/;

export const formatEntityOrigin = ({ type, id, composite }: CallTarget) =>
  `${type}${composite ? ":" : "/"}${id}`;

export const getClientOrigin = (peer: Peer | undefined) => peer?.identity ?? "";

export function parseOrigin(origin: string): Extract<Caller, { kind: "client" | "entity" }> {
  const index = origin.search(SEPARATOR_PATTERN);
  if (index < 0) return { kind: "client", identity: origin || undefined };
  const id = decodeId({ id: origin.slice(index + 1), composite: origin[index] === ":" });
  return { kind: "entity", type: origin.slice(0, index), id };
}

/** For the first server that a client's call reaches. It overwrites the origin, and returns an error for a forged send. */
export function authenticateClientCall(call: Call, peer: Peer | undefined): ShardlingError | undefined {
  call.origin = getClientOrigin(peer);
  if (!call.caller.startsWith(ENTITY_CALLER_PREFIX)) return undefined;
  return new ShardlingError(
    "forbidden",
    `call.caller starts with "${ENTITY_CALLER_PREFIX}", which is reserved for the sends of entities`,
  );
}
