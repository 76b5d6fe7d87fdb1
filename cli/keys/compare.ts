import { getErrorMessage } from "../../core/errors.ts";
import { escapeUnprintable, quote } from "../../core/text.ts";
import { planPlacement } from "../../placement/planner.ts";
import { createEmptyTable, type ShardTable } from "../../placement/shard-table.ts";
import { applySteps } from "../../placement/steps.ts";
import { type Candidate, KeyProfile } from "./profile.ts";
import { type Format, readSample, type SampleOptions } from "./sample.ts";

const MAX_NODES = 1000;
const MAX_CANDIDATES = 16;

export interface KeysOptions extends Omit<SampleOptions, "columns"> {
  by?: string[];
  nodes: string;
}

/** Printed by --json, so its property names are public. */
export interface Comparison {
  format: Format;
  rows: number;
  nodes: number;
  candidates: Candidate[];
}

function createIdleTable(nodeCount: number): ShardTable {
  const nodes = Array.from({ length: nodeCount }, (_, index) => {
    const name = String(index);
    return { incarnation: name, name, address: "", weight: 1, state: "active" as const };
  });
  const table = { ...createEmptyTable("sample"), nodes };
  return applySteps(table, planPlacement(table, { goal: "balance" }));
}

function parseCandidate(candidate: string): string[] {
  const names = candidate.split(",").map((name) => name.trim());
  if (names.includes(""))
    throw new Error(`--by must be column names, such as tenant,user; got ${quote(candidate)}`);
  return names;
}

export async function compareKeys(file: string, options: KeysOptions): Promise<Comparison> {
  const nodeCount = Number(options.nodes);
  if (!Number.isInteger(nodeCount) || nodeCount < 1 || nodeCount > MAX_NODES) {
    throw new Error(`--nodes must be an integer from 1 to ${MAX_NODES}; got ${quote(options.nodes)}`);
  }
  const candidates = options.by?.map(parseCandidate) ?? [[]];
  if (candidates.length > MAX_CANDIDATES)
    throw new Error(`--by accepts at most ${MAX_CANDIDATES} candidates; got ${candidates.length}`);
  const columns = [...new Set(candidates.flat())];
  const profiles = candidates.map((by) => new KeyProfile(by, columns));

  let rowCount = 0;
  try {
    const format = await readSample(file, { ...options, columns }, (values) => {
      rowCount++;
      for (const profile of profiles) profile.addRow(values);
    });
    if (rowCount === 0) throw new Error("the file has no rows");
    const table = createIdleTable(nodeCount);
    return {
      format,
      rows: rowCount,
      nodes: nodeCount,
      candidates: profiles.map((profile) => profile.evaluateCandidate(table)),
    };
  } catch (error) {
    throw new Error(
      escapeUnprintable(`${file === "-" ? "standard input" : file}: ${getErrorMessage(error)}`),
      { cause: error },
    );
  }
}
