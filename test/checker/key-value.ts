import type { Model } from "./history.ts";

export type KeyValueInput = { method: "get" } | { method: "put" | "append"; value: string };

/** Each key holds a string, initially empty. Only the output of `get` is checked. */
export const keyValueModel: Model<string, KeyValueInput, string | undefined> = {
  initialState: "",
  applyInput(state, input) {
    if (input.method === "get") return state;
    return input.method === "put" ? input.value : state + input.value;
  },
  isLegalOutput: (state, { method }, output) => method !== "get" || output === state,
  isReadOnly: ({ method }) => method === "get",
  getStateKey: (state) => state,

  /** Until the next `put` a value only grows, so it is visible only if it is a prefix of some reply. */
  createVisibilityFilter(completed) {
    const replies = completed
      .flatMap(({ input, output }) => (input.method === "get" ? (output ?? []) : []))
      .sort();
    return (state) => {
      let low = 0;
      for (let high = replies.length; low < high;) {
        const middle = (low + high) >>> 1;
        if (replies[middle]! < state) low = middle + 1;
        else high = middle;
      }
      return replies[low]?.startsWith(state) ?? false;
    };
  },
};
