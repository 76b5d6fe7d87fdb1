import { BurstDetector } from "../../hotspots/burst-detector.ts";
import { diagnoseBursts } from "../../hotspots/burst-findings.ts";
import { appendBursts, type MethodBursts } from "../../hotspots/burst-log.ts";
import type { Comparison } from "./comparison.ts";
import { generateTrace, type Trace, TRACE_SHAPES, type TraceShape } from "./traces.ts";

const METHOD_NAME = { type: "session", method: "refreshToken", isTimer: false };

/** A timer storm must also have the correct period. A steady or ramp trace must produce no finding at any time. */
export function isClassifiedCorrectly(shape: TraceShape, { counts, periodSeconds = 0 }: Trace): boolean {
  const detector = new BurstDetector(counts[0]);
  let log: MethodBursts[] = [];
  let hadFinding = false;
  for (const [second, count] of counts.entries()) {
    const burst = detector.addCount(second, count);
    if (!burst) continue;
    log = appendBursts(log, [{ ...METHOD_NAME, bursts: [burst] }], second);
    hadFinding ||= diagnoseBursts(log, 1000 * second, 0).length > 0;
  }
  if (shape === "steady" || shape === "ramp") return !hadFinding;
  const [finding, ...otherFindings] = diagnoseBursts(log, 1000 * counts.length, 0);
  if (finding?.kind !== shape || otherFindings.length > 0) return false;
  return (
    finding.kind === "herd" || Math.abs(finding.periodMs / 1000 - periodSeconds) <= 1 + periodSeconds / 100
  );
}

/** The baseline: alerts on a second with more than 50 calls and more than 3 × the mean of the previous 300 s. */
function triggersThresholdAlert({ counts }: Trace): boolean {
  let windowSum = 0;
  return counts.some((count, second) => {
    const mean = windowSum / Math.min(second, 300);
    windowSum += count - (counts[second - 300] ?? 0);
    return second >= 30 && count > 50 && count > 3 * mean;
  });
}

export function measureDetector(firstSeed: number, traceCount: number): Comparison[] {
  return TRACE_SHAPES.map((shape) => {
    const traces = Array.from({ length: traceCount }, (_, index) => generateTrace(shape, firstSeed + index));
    const correctCount = traces.filter((trace) => isClassifiedCorrectly(shape, trace)).length;
    // A threshold alert can only report a herd.
    const baselineCount = traces.filter(
      (trace) => shape !== "timer-storm" && triggersThresholdAlert(trace) === (shape === "herd"),
    ).length;
    return {
      name: `${shape} traces classified correctly, from seed ${firstSeed}`,
      mitigated: `${correctCount} of ${traceCount}`,
      baseline: `${baselineCount} of ${traceCount} (a threshold alert)`,
      target: { text: "95%", isMet: correctCount >= 0.95 * traceCount },
    };
  });
}
