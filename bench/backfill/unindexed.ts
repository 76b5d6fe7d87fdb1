import { type CommandContext, defineEntity } from "shardling";

export interface Profile {
  email: string;
}

export const profileSpec = {
  name: "profile",
  initial: (): Profile => ({ email: "" }),
  commands: { setEmail: (ctx: CommandContext<Profile>, email: string) => void (ctx.state.email = email) },
} as const;

export const profile = defineEntity(profileSpec);
