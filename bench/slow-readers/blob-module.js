// The CLI loads a .ts module through tsx, which costs CPU time. Node.js strips this import natively.
export { blob } from "./blob.ts";
