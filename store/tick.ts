/** The NATS and PostgreSQL adapters count timeouts in timer ticks of this duration. `IdleTimeout` gives the reason. */
export const TICK_MS = 100;
