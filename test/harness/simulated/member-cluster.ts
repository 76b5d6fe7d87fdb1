import type { IndexQuery } from "../../../client/index.ts";
import type { IndexKey } from "../../../entity/index.ts";
import { defineMember, type Member } from "../../fixtures/member.ts";
import { startFixedLatencyCluster, type StartOptions } from "./start-cluster.ts";

/** Starts a cluster that hosts `defineMember()`, and returns it with shorthands that run until a call's reply. */
export async function startMemberCluster(options: StartOptions = {}) {
  const definition = defineMember();
  const cluster = await startFixedLatencyCluster({ entities: [definition], ...options });
  const getMember = (id: string) => cluster.client.entity(definition, id);
  const queryIndex = (index: string, query: IndexQuery<IndexKey>) =>
    cluster.runUntil(cluster.client.queryIndex(definition, index, query));
  return {
    cluster,
    getMember,
    queryIndex,
    update: (id: string, fields: Member) => cluster.runUntil(getMember(id).update(fields)),
    /** Allows time for the pending updates first. */
    findIds: async (index: string, key: IndexKey): Promise<string[]> => {
      await cluster.advance(200);
      return (await queryIndex(index, { key, limit: 1000 })).items.map(({ id }) => id);
    },
  };
}
