// JavaScript, so that the CLI does not load tsx: see test/harness/bank-module.js.
export { account, catalog, ledger, member, updateWallets, wallet } from "./entities.ts";
export { notify, order, orderCounter, settle } from "./order-workflow.ts";
