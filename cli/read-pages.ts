/** Follows the cursors until it has `limit` items. `more` says whether there are further ones. A page may be empty. */
export async function readPages<Item>(
  limit: number,
  readPage: (cursor: string | undefined) => Promise<{ items: Item[]; cursor?: string | undefined }>,
): Promise<{ items: Item[]; more: boolean }> {
  const items: Item[] = [];
  let cursor: string | undefined;
  do {
    const page = await readPage(cursor);
    items.push(...page.items);
    ({ cursor } = page);
  } while (cursor !== undefined && items.length <= limit);
  return { items: items.slice(0, limit), more: items.length > limit };
}

export const formatLimitNotice = (count: number, more: boolean) =>
  more ? `there are more than ${count}; raise --limit to see them` : "";
