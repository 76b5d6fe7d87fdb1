/** The features and known defects of nats-server versions. */

/** A pre-release sorts before its release. An unparsable version sorts before every other. */
function isAtLeast(version: string, minimum: [number, number, number]): boolean {
  const match = /^(\d+)\.(\d+)\.(\d+)(-)?/.exec(version);
  if (!match) return false;
  const difference = minimum
    .map((component, index) => Number(match[index + 1]) - component)
    .find((delta) => delta !== 0);
  return difference === undefined ? match[4] === undefined : difference > 0;
}

export function supportsAtomicBatches(version: string): boolean {
  return isAtLeast(version, [2, 12, 0]);
}

export const RECOMMENDED_VERSIONS = "2.15.4 or later (2.14.11 or later in the 2.14 series)";

/** Returns what the version leaves unsynced despite `sync_interval: always`, if anything. */
export function findDurabilityDefect(version: string): string | undefined {
  if (!isAtLeast(version, [2, 14, 6])) return "compacted blocks or the directory entry of a new block";
  const isFixed = isAtLeast(version, version.startsWith("2.14.") ? [2, 14, 11] : [2, 15, 4]);
  return isFixed ? undefined : "the directory entry of a new block";
}
