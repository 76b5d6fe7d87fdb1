// The CLI loads a .ts module through tsx, which costs 0.5 s of CPU time per process. Node.js strips this import natively.
export { account, transfer } from "../../examples/bank/entities.ts";
