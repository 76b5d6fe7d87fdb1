/** The client of a payment and e-mail provider at `PROVIDER_URL`. mock-provider.ts is such a provider. */
import { defineError, defineResource, RetryableError } from "shardling";

export const CardDeclined = defineError("CardDeclined");

export interface ProviderRequests {
  /** Its outcome arrives later, by a webhook. */
  charge: { orderId: string; card: string; cents: number };
  /** Voids the order's charge, even one that arrives later. */
  cancel: { orderId: string };
  refund: { orderId: string; cents: number };
  sendEmail: { to: string; subject: string };
}

/** A task's `ctx` and a step's argument both have these. */
type RequestOptions = { idempotencyKey: string; signal: AbortSignal };
type SendRequest = (operation: string, body: unknown, options: RequestOptions) => Promise<number>;

/** `sendRequest` resolves to an HTTP status. */
export function createProviderClient(sendRequest: SendRequest) {
  const bindOperation =
    <Operation extends keyof ProviderRequests>(operation: Operation) =>
    async (body: ProviderRequests[Operation], options: RequestOptions) => {
      const status = await sendRequest(operation, body, options);
      if (status !== 204) throw new RetryableError(`${operation} failed with status ${status}`);
    };
  return {
    charge: bindOperation("charge"),
    cancel: bindOperation("cancel"),
    refund: bindOperation("refund"),
    sendEmail: bindOperation("sendEmail"),
  };
}

export const provider = defineResource({
  open: () =>
    createProviderClient(async (operation, body, { idempotencyKey, signal }) => {
      const response = await fetch(`${process.env.PROVIDER_URL}/${operation}`, {
        method: "POST",
        headers: { "idempotency-key": idempotencyKey },
        body: JSON.stringify(body),
        signal,
      });
      await response.body?.cancel();
      return response.status;
    }),
});
