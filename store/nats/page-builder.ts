import { type DamagedRecord, type ListedEntry, MAX_PAGE_LENGTH, type Page } from "../store.ts";
import type { ReadResult } from "./reader.ts";

export class PageBuilder {
  private readonly entries: ListedEntry[] = [];
  private readonly damaged: DamagedRecord[] = [];
  private valueLength = 0;

  get recordCount(): number {
    return this.entries.length + this.damaged.length;
  }

  get isFull(): boolean {
    return this.valueLength >= MAX_PAGE_LENGTH;
  }

  addRecord(key: string, record: ReadResult): void {
    if (!record) return;
    if ("reason" in record) return void this.damaged.push({ key, ...record });
    this.entries.push({ key, ...record });
    this.valueLength += record.value.length;
  }

  buildPage(cursor?: string): Page {
    const { entries, damaged } = this;
    return { entries, ...(damaged.length > 0 && { damaged }), ...(cursor !== undefined && { cursor }) };
  }
}
