import { defineEntity, defineTransaction } from "shardling";
import { catalogDefinition } from "../checker/catalog.ts";
import { ledgerDefinition } from "../checker/ledger.ts";
import {
  createWalletDefinition,
  listWalletIds,
  runWalletRequest,
  type WalletRequest,
} from "../checker/serializability/wallet.ts";
import { defineMember } from "../fixtures/member.ts";

export { account } from "../../examples/bank/entities.ts";

export const catalog = defineEntity(catalogDefinition);
export const member = defineMember();
export const ledger = defineEntity(ledgerDefinition);
/** A rolling upgrade raises the variable, which the nodes that start afterwards inherit. */
export const wallet = defineEntity(createWalletDefinition(Number(process.env.CHAOS_WALLET_VERSION ?? 1)));

export const updateWallets = defineTransaction({
  name: "updateWallets",
  entities: (request: WalletRequest, entity) => ({
    wallets: listWalletIds(request).map((id) => entity(wallet, id)),
  }),
  run: ({ wallets }, request) => runWalletRequest(wallets, request),
});
