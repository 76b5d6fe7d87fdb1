import { type CommandContext, defineEntity, defineError, defineTransaction, isSendFailure } from "shardling";

interface Account {
  /** In cents. */
  balance: number;
  frozen: boolean;
}

const InsufficientFunds = defineError<{ balance: number }>("InsufficientFunds");
const AccountFrozen = defineError("AccountFrozen");

function validateAmount(cents: number): void {
  if (!Number.isSafeInteger(cents) || cents <= 0)
    throw new RangeError(`cents (${cents}) must be a positive number with no fraction`);
}

function validateRate(basisPoints: number): void {
  if (!Number.isInteger(basisPoints) || basisPoints < 0 || basisPoints > 10_000)
    throw new RangeError(`the rate (${basisPoints}) must be an integer from 0 to 10,000 basis points`);
}

function debitAccount({ state }: Pick<CommandContext<Account>, "state">, cents: number): number {
  validateAmount(cents);
  if (cents > state.balance)
    throw new InsufficientFunds(
      { balance: state.balance },
      `cents (${cents}) exceeds the balance (${state.balance})`,
    );
  return (state.balance -= cents);
}

export const account = defineEntity({
  name: "account",
  initial: (): Account => ({ balance: 0, frozen: false }),
  commands: {
    deposit(ctx, cents: number) {
      validateAmount(cents);
      if (ctx.state.frozen) throw new AccountFrozen({}, `account "${ctx.id}" is frozen`);
      return (ctx.state.balance += cents);
    },
    withdraw: (ctx, cents: number) => debitAccount(ctx, cents),
    /** The debit and the send commit together, and the send is applied once, so no crash loses or duplicates money. */
    transfer(ctx, { to, cents }: { to: string; cents: number }) {
      const balance = debitAccount(ctx, cents);
      ctx.send(account, to).deposit(cents);
      return balance;
    },
    /** A frozen account rejects deposits. */
    freeze(ctx, frozen: boolean) {
      ctx.state.frozen = frozen;
    },
    earnInterest(ctx, monthlyBasisPoints: number) {
      validateRate(monthlyBasisPoints);
      ctx.schedule("interest", {
        method: "addInterest",
        input: monthlyBasisPoints,
        cron: "0 0 1 * *",
        timeZone: "Europe/London",
      });
    },
  },
  internalCommands: {
    addInterest(ctx, basisPoints: number) {
      validateRate(basisPoints);
      ctx.state.balance += Math.floor((ctx.state.balance * basisPoints) / 10_000);
    },
  },
  queries: {
    balance: (ctx) => ctx.state.balance,
  },
  /** Refunds a transfer whose deposit was rejected. */
  onSendFailed(ctx, failure) {
    if (isSendFailure(failure, account, "deposit")) ctx.state.balance += failure.input;
  },
});

/**
 * Unlike the `transfer` command, it changes both balances at one instant, and its caller learns of a frozen target.
 * Like the command, it returns the balance after the debit.
 */
export const transfer = defineTransaction({
  name: "transfer",
  entities: ({ from, to }: { from: string; to: string; cents: number }, entity) => ({
    from: entity(account, from),
    to: entity(account, to),
  }),
  async run({ from, to }, { cents }) {
    const balance = await from.withdraw(cents);
    await to.deposit(cents);
    return balance;
  },
});
