export function sumBy<Item>(items: Iterable<Item>, getAmount: (item: Item) => number): number {
  let total = 0;
  for (const item of items) total += getAmount(item);
  return total;
}
