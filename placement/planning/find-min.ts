/** Returns the first item with the lowest score. Items that score `Infinity` are excluded. */
export function findMinBy<Item>(items: Iterable<Item>, getScore: (item: Item) => number): Item | undefined {
  let bestItem: Item | undefined;
  let bestScore = Infinity;
  for (const item of items) {
    const score = getScore(item);
    if (score < bestScore) {
      bestItem = item;
      bestScore = score;
    }
  }
  return bestItem;
}
