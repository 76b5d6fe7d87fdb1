/** Counts occurrences by name, and prints them as "2 timeout, 1 unavailable". */
export class OccurrenceCounts extends Map<string, number> {
  increment(name: string): void {
    this.set(name, (this.get(name) ?? 0) + 1);
  }

  override toString(): string {
    const entries = [...this].sort(([left], [right]) => left.localeCompare(right));
    return entries.map(([name, count]) => `${count} ${name}`).join(", ") || "none";
  }
}
