/** Returns `createItem(index)` for each index from 0 to `length` - 1. */
export const createArray = <Item>(length: number, createItem: (index: number) => Item): Item[] =>
  Array.from({ length }, (_, index) => createItem(index));

/** Returns the integers from 0 to `length` - 1. */
export const createRange = (length: number): number[] => createArray(length, (index) => index);
