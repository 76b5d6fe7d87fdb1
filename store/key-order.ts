const FIRST_SURROGATE = 0xd800;

/** Orders well-formed keys by their UTF-8 bytes, as SQLite and PostgreSQL's `bytea` do. JavaScript's `<` compares UTF-16. */
export function compareKeys(left: string, right: string): number {
  const length = Math.min(left.length, right.length);
  for (let index = 0; index < length; index++) {
    const [leftUnit, rightUnit] = [left.charCodeAt(index), right.charCodeAt(index)];
    if (leftUnit === rightUnit) continue;
    return leftUnit < FIRST_SURROGATE
      ? leftUnit - rightUnit
      : left.codePointAt(index)! - right.codePointAt(index)!;
  }
  return left.length - right.length;
}

const HIGH_UNIT_PATTERN = /[\ud800-\uffff]/;

/** Sorts in place, stably, in the order of `compareKeys`. Below `FIRST_SURROGATE` that is the order of `<`, which is faster. */
export function sortByKey<Item extends { readonly key: string }>(items: Item[]): Item[] {
  if (items.some(({ key }) => HIGH_UNIT_PATTERN.test(key)))
    return items.sort((left, right) => compareKeys(left.key, right.key));
  return items.sort((left, right) => (left.key < right.key ? -1 : left.key === right.key ? 0 : 1));
}
