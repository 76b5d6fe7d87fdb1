import { defineEntity } from "shardling";
import { profileSpec } from "./unindexed.ts";

export const profile = defineEntity({
  ...profileSpec,
  indexes: {
    byEmail: { key: ({ email }) => email, unique: true },
    byDomain: { key: ({ email }) => email.split("@")[1] },
  },
});
