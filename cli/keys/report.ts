import { formatNumber, formatRatio } from "../../core/format.ts";
import { escapeUnprintable } from "../../core/text.ts";
import { formatTable } from "../table.ts";
import type { Comparison } from "./compare.ts";
import type { Candidate } from "./profile.ts";

const FORMAT_NAMES = { csv: "CSV", jsonl: "JSON Lines", lines: "1 key per line" };
/** About the imbalance that the planner tolerates in a running cluster. */
const MAX_BALANCED_IMBALANCE = 1.05;

const getCandidateName = ({ by }: Candidate) => by.join(",") || "line";

function formatConclusion({ candidates, nodes }: Comparison): string {
  const balancedNames = candidates
    .filter(({ imbalance }) => imbalance <= MAX_BALANCED_IMBALANCE)
    .map(getCandidateName);
  return balancedNames.length > 0
    ? `Balanced at --nodes ${nodes}: ${balancedNames.join("; ")}.`
    : `No candidate is balanced at --nodes ${nodes}. Add a column to the key, or use a larger sample.`;
}

export function formatComparison(comparison: Comparison): string {
  const { format, rows, candidates } = comparison;
  const summary = candidates.map((candidate) => [
    getCandidateName(candidate),
    `${candidate.cardinalityExact ? "" : "~"}${formatNumber(candidate.cardinality)}`,
    formatRatio(candidate.imbalance),
    `${candidate.maxNodesExact ? "" : "≥"}${formatNumber(candidate.maxNodes)}`,
    formatNumber(candidate.missing),
  ]);
  const heaviest = candidates.flatMap((candidate) =>
    candidate.heaviest.map(({ key, rows: keyRows, error, share }) => [
      getCandidateName(candidate),
      key.join(", "),
      `${error === 0 ? "" : "≥"}${formatNumber(keyRows)}`,
      `${(share * 100).toFixed(2)}%`,
    ]),
  );
  return [
    `Rows: ${formatNumber(rows)} (${FORMAT_NAMES[format]})`,
    formatTable(["BY", "KEYS", "IMBALANCE", "MAX NODES", "MISSING"], summary),
    formatTable(["BY", "HEAVIEST KEYS", "ROWS", "SHARE"], heaviest),
    escapeUnprintable(formatConclusion(comparison)),
  ].join("\n\n");
}

export function formatComparisonJson(comparison: Comparison): string {
  return escapeUnprintable(JSON.stringify(comparison));
}
