import type { SeededRandom } from "../support/seeded-random.ts";

const REPEAT_PROBABILITY = 0.05;
const LATEST_COUNT = 3;

/** Retains recent operations that have an idempotency key, so that a workload can send them again through any client. */
export class RepeatableOperations<Operation extends { idempotencyKey?: string }> {
  private readonly operations: Operation[] = [];
  private readonly random: SeededRandom;
  private readonly maxCount: number;

  constructor(random: SeededRandom, maxCount: number) {
    this.random = random;
    this.maxCount = maxCount;
  }

  /** Returns a new operation or, rarely, an earlier one. 50% of repeats are of the latest ones, which may be in flight. */
  selectOperation(createOperation: () => Operation): Operation {
    const { random, operations } = this;
    if (operations.length > 0 && random.nextBoolean(REPEAT_PROBABILITY))
      return random.pickItem(random.nextBoolean(0.5) ? operations.slice(-LATEST_COUNT) : operations);
    const operation = createOperation();
    if (operation.idempotencyKey !== undefined && operations.push(operation) > this.maxCount)
      operations.shift();
    return operation;
  }
}
