/** Adds `amount` to 1 entity's count, and resolves with the new count. */
export type Counter = (amount: number) => Promise<number>;

/** The interface that every system's client implements. It is called once per key. */
export type CounterFactory = (key: string) => Counter;
