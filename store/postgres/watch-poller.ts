/**
 * Delivers change notifications on a dedicated connection, by polling the revisions of the watched keys. A direct connection also
 * uses LISTEN, and then polls only to detect its own failure. Behind a pooler, LISTEN would leak to other clients.
 */
import type { Client } from "pg";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { systemRuntime } from "../../core/runtime.ts";
import { Connection } from "./connection.ts";
import type { Connector } from "./connector.ts";
import { encodeByteaArray, runPipeline } from "./pipeline.ts";

const POLL_INTERVAL_MS = 200;
const LISTENING_POLL_INTERVAL_MS = 5000;

interface Watch {
  hexKey: string;
  onChange: () => void;
  /** As of the last poll. Undefined if the key was absent. */
  revision?: string | undefined;
}

export class WatchPoller {
  private readonly connector: Connector;
  private readonly connection: Connection;
  private readonly schema: string;
  private readonly watches = new Set<Watch>();
  private readonly registeredKeys = new Set<string>();
  private listeningClient: Client | undefined;
  private pollTask: PeriodicTask | undefined;

  constructor(connector: Connector, schemaName: string) {
    this.connector = connector;
    this.connection = new Connection(connector);
    this.schema = `"${schemaName}"`;
  }

  /** Returns the function that removes the watch. */
  addWatch(key: string, onChange: () => void): () => void {
    const watch = { hexKey: Buffer.from(key).toString("hex"), onChange };
    this.watches.add(watch);
    if (!this.connector.isClosed)
      this.pollTask ??= new PeriodicTask(
        systemRuntime,
        () => this.getPollIntervalMs(),
        () => this.pollRevisions(),
      );
    this.pollTask?.runSoon();
    return () => this.watches.delete(watch);
  }

  async stop(): Promise<void> {
    await this.pollTask?.stop();
  }

  private getPollIntervalMs(): number {
    return this.listeningClient ? LISTENING_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
  }

  private async pollRevisions(): Promise<void> {
    if (this.watches.size === 0) return;
    const watches = [...this.watches];
    const hexKeys = watches.map(({ hexKey }) => hexKey);
    const values = [encodeByteaArray(hexKeys.map((hexKey) => Buffer.from(hexKey, "hex").toString()))];
    const text = `SELECT encode(key, 'hex'), revision::text FROM ${this.schema}.records WHERE key = ANY ($1)`;
    const rows = await this.connection.runTask(async (client) => {
      if (this.connector.isDirect(client)) await this.subscribe(client, hexKeys);
      return runPipeline(client, [{ text, values }]);
    });
    const revisions = new Map(rows as [string, string][]);
    for (const watch of watches) {
      const revision = revisions.get(watch.hexKey);
      if (revision !== watch.revision && this.watches.has(watch)) watch.onChange();
      watch.revision = revision;
    }
  }

  private async subscribe(client: Client, hexKeys: string[]): Promise<void> {
    // NOTIFY serializes commits, so only a write to a key in `watched` sends one.
    for (const hexKey of new Set(hexKeys).difference(this.registeredKeys)) {
      await client.query(
        `INSERT INTO ${this.schema}.watched VALUES (decode('${hexKey}', 'hex')) ON CONFLICT DO NOTHING`,
      );
      this.registeredKeys.add(hexKey);
    }
    if (client === this.listeningClient) return;
    await client.query(`LISTEN ${this.schema}`);
    this.listeningClient = client;
    client.on("notification", ({ payload }) => {
      for (const { hexKey, onChange } of this.watches) if (hexKey === payload) onChange();
    });
    client.once("end", () => {
      if (client === this.listeningClient) this.listeningClient = undefined;
      this.pollTask?.runSoon();
    });
  }
}
