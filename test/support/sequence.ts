/** Returns the integers from 1 to `count`. */
export const createSequence = (count: number): number[] =>
  Array.from({ length: count }, (_, index) => index + 1);

/** Starts `task` for each integer from 1 to `count`, in order, and awaits all the results. */
export const runConcurrently = <Result>(
  count: number,
  task: (ordinal: number) => Promise<Result>,
): Promise<Result[]> => Promise.all(createSequence(count).map((ordinal) => task(ordinal)));
