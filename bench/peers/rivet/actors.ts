/** Hosts the actors, and starts the rivetkit engine. Usage: actors.ts PORT */
import { actor, setup } from "rivetkit";

const options = { noSleep: true };

const volatile = actor({
  options,
  createVars: () => ({ count: 0 }),
  actions: { add: (ctx, amount: number) => (ctx.vars.count += amount) },
});

const durable = actor({
  options,
  state: { count: 0 },
  actions: {
    async add(ctx, amount: number) {
      const count = (ctx.state.count += amount);
      // By default the reply is sent immediately, and the state is saved up to 1 s later.
      await ctx.saveState({ immediate: true });
      return count;
    },
  },
});

const enginePort = Number(process.argv[2]);
const registry = setup({
  use: { volatile, durable },
  startEngine: true,
  startServices: false,
  engineHost: "127.0.0.1",
  enginePort,
  noWelcome: true,
});
export type Registry = typeof registry;

await registry.startAndWait();
console.log(`listening on 127.0.0.1:${enginePort}`);
