export const formatInteger = (value: number) => Math.round(value).toLocaleString("en");

export const formatWholePercent = (share: number) => `${Math.round(100 * share)}%`;

export function formatSeconds(seconds: number): string {
  if (seconds < 120) return `${formatInteger(seconds)} s`;
  return seconds < 7200 ? `${formatInteger(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** 4 significant digits exceed the precision of every measurement, and keep a report short. */
export function roundMetric(value: number): number {
  return Number(value.toPrecision(4));
}
