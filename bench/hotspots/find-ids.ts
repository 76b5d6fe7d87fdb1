import { callAdmin } from "../../cli/admin-client.ts";
import { getRandomIndex } from "../harness/keys.ts";

const ID_COUNT = 10_000;

export const getRandomId = () => `e${getRandomIndex(ID_COUNT)}`;

export async function findIdsOnNode(
  router: string,
  type: string,
  nodeName: string,
  idCount: number,
): Promise<string[]> {
  const ids = new Set<string>();
  while (ids.size < idCount) {
    const id = getRandomId();
    if ((await callAdmin(router, "locate", { type, id })).node === nodeName) ids.add(id);
  }
  return [...ids];
}
