import { isValidName } from "../core/ids.ts";
import { checkValue } from "../entity/validate-spec.ts";
import { createEntityProxy, type MethodInvoker } from "../rpc/client/entity-proxy.ts";
import type { RpcClient } from "../rpc/client/rpc-client.ts";
import {
  getPartitionId,
  hashIndexKey,
  INDEX_ENTITY_TYPE,
  LIST_ENTITIES,
  QUERY_INDEX,
} from "../rpc/index-protocol.ts";
import { checkName } from "../rpc/validation.ts";
import type { Client } from "./types.ts";

type TypeArgument = string | { name: string };

function getTypeName(type: TypeArgument): string {
  const name = typeof type === "string" ? type : type?.name;
  checkName(name, "type");
  return name;
}

/** Both methods are queries of a system entity, so they are routed, limited and retried as any call is. */
export function createIndexClient(rpcClient: RpcClient): Pick<Client, "queryIndex" | "listEntities"> {
  const callIndexEntity = (id: string, ...[method, input, options]: Parameters<MethodInvoker>) => {
    const proxy = createEntityProxy(rpcClient, INDEX_ENTITY_TYPE, id);
    return (proxy as Record<string, (input: unknown, options: unknown) => never>)[method]!(input, options);
  };
  return {
    async queryIndex(type, index, query, options) {
      const typeName = getTypeName(type);
      checkValue(isValidName(index), "index must be the name of an index", index);
      const partitionId = getPartitionId(typeName, index, hashIndexKey(typeName, index, query?.key));
      return callIndexEntity(partitionId, QUERY_INDEX, query, options);
    },
    listEntities: async (type, page, options) =>
      callIndexEntity(getTypeName(type), LIST_ENTITIES, page, options),
  };
}
