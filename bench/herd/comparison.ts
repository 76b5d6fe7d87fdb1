import type { Target } from "../harness/report.ts";

/** One metric, with and without a mitigation. */
export interface Comparison {
  name: string;
  mitigated: string;
  baseline: string;
  target?: Target | undefined;
}
