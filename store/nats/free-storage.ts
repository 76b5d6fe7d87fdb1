import type { Connection } from "./connection.ts";
import type { StreamApi } from "./jetstream-api.ts";

interface AccountUsage {
  storage: number;
  reserved_storage?: number;
  /** -1 if there is no limit. */
  limits: { max_storage: number };
}

interface AccountInfo extends AccountUsage {
  /** By replica count, such as "R3". */
  tiers?: Record<string, AccountUsage>;
}

/** Returns how many bytes a stream may grow by under the lowest storage limit, or undefined if none is reported. */
export async function readFreeBytes(
  connection: Connection,
  stream: StreamApi,
  replicaCount: number,
): Promise<number | undefined> {
  const accountInfo = await stream.callAccountApi<AccountInfo>("INFO");
  const { limits, storage, reserved_storage = 0 } = accountInfo.tiers?.[`R${replicaCount}`] ?? accountInfo;
  const freeBytes = [...connection.serverReports.values()].flatMap(({ data }) =>
    data?.config?.max_storage
      ? [data.config.max_storage - Math.max(data.storage, data.reserved_storage)]
      : [],
  );
  // An account is charged for every replica.
  if (limits.max_storage > 0)
    freeBytes.push((limits.max_storage - Math.max(storage, reserved_storage)) / replicaCount);
  return freeBytes.length === 0 ? undefined : Math.min(...freeBytes);
}
