/** `quantile` is from 0 to 1. Returns NaN if `values` is empty. */
export function computeQuantile(values: ArrayLike<number>, quantile: number): number {
  const index = Math.min(values.length - 1, Math.floor(values.length * quantile));
  return Float64Array.from(values).sort()[index] ?? NaN;
}

export const computeMedian = (values: ArrayLike<number>) => computeQuantile(values, 0.5);
