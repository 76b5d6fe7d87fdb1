import { Connection } from "./connection.ts";
import type { Connector } from "./connector.ts";

const BLOCKS_PER_REQUEST = 64;
/** The rows of 1 request can refer to gigabytes of TOASTed values. */
const SCAN_TIMEOUT_MS = 120_000;
const MAX_PROBLEM_COUNT = 1000;

/** Scans the table block by block, so that a corrupt block does not hide the blocks after it. */
export async function findIntegrityProblems(connector: Connector, schemaName: string): Promise<string[]> {
  const connection = new Connection(connector);
  const problems = new Set<string>();
  try {
    const [row] = await connection.runTransaction({
      text: `SELECT (pg_relation_size('"${schemaName}".records') / current_setting('block_size')::int)::text`,
    });
    const text = `SELECT * FROM "${schemaName}".check_blocks_v2($1, $2)`;
    for (let block = 0; block < Number(row![0]); block += BLOCKS_PER_REQUEST) {
      const values = [`${block}`, `${block + BLOCKS_PER_REQUEST}`];
      for (const [problem] of await connection.runTransaction({ text, values }, SCAN_TIMEOUT_MS))
        problems.add(problem!);
      if (problems.size >= MAX_PROBLEM_COUNT)
        return [...problems, `the scan stopped at block ${values[1]} after ${problems.size} problems`];
    }
    return [...problems];
  } finally {
    connection.disconnect();
  }
}
