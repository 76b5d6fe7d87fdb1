import { defineInvoice } from "../../fixtures/invoice.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";

export async function startInvoiceCluster(
  invoiceOptions?: Parameters<typeof defineInvoice>[0],
  options: StartOptions = {},
) {
  const fixture = defineInvoice(invoiceOptions);
  const cluster = await startFixedLatencyCluster({ entities: fixture.entities, ...options });
  const getInvoice = (id = "a") => cluster.client.entity(fixture.invoice, id);
  const getState = (id = "a") => cluster.runUntil(getInvoice(id).getState());
  return { ...fixture, cluster, getInvoice, getState };
}
