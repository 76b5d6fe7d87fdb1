import { decodePage, type Page } from "../../store/records/page.ts";
import type { Revision } from "../../store/store.ts";

/** An estimate for a page's objects, and its key and entry in the cache. */
const OVERHEAD_BYTES = 400;

/** A page in memory. */
export class LoadedPage {
  readonly text: string;
  /** Undefined until it is written, and if the response to that write was lost. */
  revision: Revision | undefined;
  /** An estimate. */
  readonly heapBytes: number;
  private page: Page | undefined;

  constructor(text: string, revision?: Revision) {
    this.text = text;
    this.revision = revision;
    // Counting the bytes also flattens `text`, so that it retains no string that it was sliced from.
    const isAscii = Buffer.byteLength(text) === text.length;
    this.heapBytes = OVERHEAD_BYTES + (isAscii ? 1 : 2) * text.length;
  }

  /** `subject` names the page in errors. */
  decode(subject: string): Page {
    return (this.page ??= decodePage(this.text, subject));
  }
}
