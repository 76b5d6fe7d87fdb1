import * as codec from "../../../core/codec/codec.ts";

interface Account {
  balance: number;
  state?: "open" | "closed";
}

const fields: codec.Fields<Account> = {
  balance: ["balance", codec.number],
  state: ["state", codec.optional(codec.literal("open", "closed"))],
};

// @ts-expect-error The type gained an optional property.
codec.object<Account & { owner?: string }>(fields);
// @ts-expect-error The type has no such property.
codec.object<Account>({ ...fields, amount: ["amount", codec.number] });
// @ts-expect-error The property is required.
codec.object<Account>({ ...fields, balance: ["balance", codec.optional(codec.number)] });
// @ts-expect-error The property is optional.
codec.object<Account>({ ...fields, state: ["state", codec.literal("open", "closed")] });
// @ts-expect-error A value of the union is missing.
codec.object<Account>({ ...fields, state: ["state", codec.optional(codec.literal("open"))] });

type Entry = { kind: "close" } | { kind: "deposit"; amount: number };

codec.union<Entry, "kind">("kind", "kind", { close: {}, deposit: { amount: ["amount", codec.number] } });
// @ts-expect-error A variant is missing.
codec.union<Entry, "kind">("kind", "kind", { close: {} });
// @ts-expect-error A variant's property is missing.
codec.union<Entry, "kind">("kind", "kind", { close: {}, deposit: {} });
