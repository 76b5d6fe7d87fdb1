const MAX_TOKENS = 10;
const TOKENS_PER_REPLY = 0.1;

/**
 * A token bucket that limits retries of overload errors to 10% of the calls that entities reply to. When most calls
 * are refused, the bucket empties and retries stop.
 */
export class RetryBudget {
  private tokens = MAX_TOKENS;

  deposit(): void {
    if (this.tokens < MAX_TOKENS) this.tokens += TOKENS_PER_REPLY;
  }

  tryWithdraw(): boolean {
    if (this.tokens < 1) return false;
    this.tokens--;
    return true;
  }
}
