/** FNV-1a over UTF-16 units, for in-memory tables. To hash several strings, pass each result as the next `seed`. */
export function hashFnv1a(text: string, seed = 0x811c9dc5): number {
  let hash = seed;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash;
}
