import type { ConnectionOptions } from "../connection-options.ts";
import type { Store } from "../store.ts";
import { Connector } from "./connector.ts";
import { resolvePassword } from "./credentials.ts";
import { PostgresStore } from "./postgres-store.ts";
import { prepareSchema } from "./prepare-schema.ts";
import { getSchemaName } from "./schema.ts";
import { parsePostgresUrl } from "./url.ts";

export async function openPostgres(
  url: string,
  { cluster, log, insecure, tickRuntime }: ConnectionOptions,
): Promise<Store> {
  const target = parsePostgresUrl(url);
  const connector = new Connector(
    { ...target.config, password: resolvePassword(target, insecure) },
    tickRuntime,
  );
  const schemaName = getSchemaName(cluster);
  try {
    await prepareSchema(connector, schemaName, log);
  } catch (error) {
    connector.close();
    throw error;
  }
  return new PostgresStore(connector, schemaName, log);
}
