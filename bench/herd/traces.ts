/** Generates seeded traffic for the burst detector: the cluster-wide calls to one method in each second. */
import { createSeededRandom, samplePoisson } from "../planner-model.ts";

export const TRACE_SHAPES = ["steady", "ramp", "herd", "timer-storm"] as const;
export type TraceShape = (typeof TRACE_SHAPES)[number];

export interface Trace {
  counts: number[];
  /** Set for a timer storm. */
  periodSeconds?: number;
}

interface TraceSource {
  baselineRate: number;
  random: () => number;
  sampleLogUniform: (min: number, max: number) => number;
  sampleCounts: (durationSeconds: number, getRate: (second: number) => number) => number[];
}

/** The baseline traffic before and after a ramp or a herd. */
const LEAD_SECONDS = 60;
const TAIL_SECONDS = 40;

function generateSteady({ baselineRate, sampleLogUniform, sampleCounts }: TraceSource): Trace {
  const cycleSeconds = sampleLogUniform(60, 600);
  const getRate = (second: number) =>
    baselineRate * (1 + 0.5 * Math.sin((2 * Math.PI * second) / cycleSeconds));
  return { counts: sampleCounts(600, getRate) };
}

function generateRamp({ baselineRate, random, sampleLogUniform, sampleCounts }: TraceSource): Trace {
  const rampSeconds = sampleLogUniform(20, 600);
  const finalRate = Math.max(100, baselineRate * sampleLogUniform(4, 100));
  const isLinear = random() < 0.5;
  const getRate = (second: number) => {
    const progress = Math.min(1, Math.max(0, (second - LEAD_SECONDS) / rampSeconds));
    return isLinear
      ? baselineRate + (finalRate - baselineRate) * progress
      : baselineRate * (finalRate / baselineRate) ** progress;
  };
  return { counts: sampleCounts(LEAD_SECONDS + rampSeconds + TAIL_SECONDS, getRate) };
}

function generateHerd({ baselineRate, sampleLogUniform, sampleCounts }: TraceSource): Trace {
  const peakRate = Math.max(200, baselineRate * sampleLogUniform(5, 100));
  const riseSeconds = sampleLogUniform(0.3, 3);
  const decaySeconds = sampleLogUniform(0.5, 4);
  const getRate = (second: number) => {
    const ageSeconds = second - LEAD_SECONDS + 1;
    const rise = ageSeconds / Math.max(1, riseSeconds);
    const decay = Math.exp((Math.ceil(riseSeconds) - ageSeconds) / decaySeconds);
    return baselineRate + peakRate * Math.max(0, Math.min(rise, decay));
  };
  return { counts: sampleCounts(LEAD_SECONDS + TAIL_SECONDS, getRate) };
}

function generateTimerStorm({ baselineRate, random, sampleLogUniform, sampleCounts }: TraceSource): Trace {
  const periodSeconds = Math.round(sampleLogUniform(10, 7200));
  const burstSeconds = sampleLogUniform(0.2, Math.min(4, periodSeconds / 5));
  const callerCount = Math.max(30, baselineRate * sampleLogUniform(5, 30) * Math.max(1, burstSeconds));
  const periodCount = periodSeconds < 600 ? 8 : 3;
  const counts = sampleCounts(LEAD_SECONDS + periodSeconds * periodCount + 10, () => baselineRate);
  for (let periodStart = LEAD_SECONDS; periodStart + 5 < counts.length; periodStart += periodSeconds) {
    // Each burst starts up to 1 s late.
    const burstStart = periodStart + random();
    for (let second = periodStart; second < burstStart + burstSeconds; second++) {
      const overlapSeconds = Math.min(second + 1, burstStart + burstSeconds) - Math.max(second, burstStart);
      counts[second]! += Math.round((callerCount * overlapSeconds) / burstSeconds);
    }
  }
  return { counts, periodSeconds };
}

const GENERATORS: Record<TraceShape, (source: TraceSource) => Trace> = {
  steady: generateSteady,
  ramp: generateRamp,
  herd: generateHerd,
  "timer-storm": generateTimerStorm,
};

export function generateTrace(shape: TraceShape, seed: number): Trace {
  const random = createSeededRandom(seed * TRACE_SHAPES.length + TRACE_SHAPES.indexOf(shape));
  const sampleLogUniform = (min: number, max: number) => min * (max / min) ** random();
  const baselineRate = sampleLogUniform(0.05, 2000);
  // Real traffic has more variance than a Poisson process.
  const noiseAmplitude = 0.3 * random();
  const sampleCounts: TraceSource["sampleCounts"] = (durationSeconds, getRate) =>
    Array.from({ length: Math.ceil(durationSeconds) }, (_, second) =>
      samplePoisson(getRate(second) * (1 + noiseAmplitude * (2 * random() - 1)), random),
    );
  return GENERATORS[shape]({ baselineRate, random, sampleLogUniform, sampleCounts });
}
