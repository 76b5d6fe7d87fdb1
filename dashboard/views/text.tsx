/** Text components that several panels share. They render text nodes, never markup. */
import { useState } from "preact/hooks";
import type { EntityInput } from "../../admin/parse-input.ts";
import { escapeUnprintable } from "../../core/text.ts";
import { formatDateTime } from "../data/display-text.ts";
import type { ColorIndexes } from "../data/snapshot.ts";
import { formatEntityName } from "../data/subjects.ts";

/**
 * Text wraps at spaces and hyphens, and after the parenthesis of a call. Only a run without them that is too long for a
 * narrow column may break anywhere.
 */
const WRAP_PATTERN = /((?<=\w)\(|[^\s(-]{25,})/;
const MAX_COLLAPSED_LENGTH = 240;
const MAX_LINK_LENGTH = 100;
const MAX_JSON_BLOCK_LENGTH = 50_000;

const escapeLines = (text: string) => text.split("\n").map(escapeUnprintable).join("\n");

/** It ends at the last line break if there is one, and never inside a surrogate pair. */
const truncateText = (text: string, length: number) =>
  `${text.slice(0, length).replace(/(?<=\n)[^\n]*$|\p{Cs}$/u, "")}…`;

/** Renders all of `text`, with its whitespace, in any width. */
export function WrappedText({ text }: { text: string }) {
  const renderPart = (part: string, index: number) => {
    if (index % 2 === 0) return part;
    return part === "(" ? ["(", <wbr />] : <span class="long-token">{part}</span>;
  };
  return <span class="text">{escapeLines(text).split(WRAP_PATTERN).map(renderPart)}</span>;
}

/** Renders text of any length. Long text is collapsed at first. */
export function UserText({ text }: { text: string }) {
  const [isExpanded, setIsExpanded] = useState(false);
  if (text.length <= MAX_COLLAPSED_LENGTH) return <WrappedText text={text} />;
  return (
    <>
      <WrappedText text={isExpanded ? text : truncateText(text, MAX_COLLAPSED_LENGTH)} />{" "}
      <button class="link" aria-expanded={isExpanded} onClick={() => setIsExpanded(!isExpanded)}>
        {isExpanded ? "Show less" : "Show more"}
      </button>
    </>
  );
}

/** Opens a dialog, whose title has all of `text`. */
export function DialogLink({ text, onOpen }: { text: string; onOpen: () => void }) {
  return (
    <button class="link" onClick={onOpen}>
      <WrappedText text={text.length > MAX_LINK_LENGTH ? truncateText(text, MAX_LINK_LENGTH) : text} />
    </button>
  );
}

export function EntityLink({
  entity: { type, id },
  onOpen,
}: {
  entity: EntityInput;
  onOpen: (entity: EntityInput) => void;
}) {
  return <DialogLink text={formatEntityName({ type, id })} onOpen={() => onOpen({ type, id })} />;
}

/** `fields` is by label. */
export function FieldList({ fields }: { fields: Record<string, string> }) {
  return (
    <dl>
      {Object.entries(fields).flatMap(([label, text]) => [
        <dt>{label}</dt>,
        <dd>
          <UserText text={text} />
        </dd>,
      ])}
    </dl>
  );
}

export function JsonBlock({ value }: { value: unknown }) {
  const json = JSON.stringify(value, null, 2);
  const note =
    json.length > MAX_JSON_BLOCK_LENGTH ? "\n… truncated; shardling inspect prints the full state." : "";
  return <pre tabIndex={0}>{escapeLines(json.slice(0, MAX_JSON_BLOCK_LENGTH)) + note}</pre>;
}

/** It wraps only after the date. Its tooltip has the time in UTC, as the CLI and the logs do. */
export function DateTime({ time }: { time: number | string }) {
  const [date, ...timeParts] = formatDateTime(time).split(" ");
  return (
    <time title={new Date(time).toJSON()}>
      <span>{date}</span> <span>{timeParts.join(" ")}</span>
    </time>
  );
}

/** Renders the text between backticks as `<code>`. */
export function TextWithCode({ text }: { text: string }) {
  return <>{text.split("`").map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

/** Hues advance by the golden ratio, so that consecutive ones are distinct. They exclude red, which marks hot spots. */
export function getNodeColor(colorIndexes: ColorIndexes, node: string | null): string {
  const index = colorIndexes.get(node ?? "");
  if (index === undefined) return "var(--faint)";
  return `oklch(${[0.6, 0.76, 0.68][index % 3]} 0.13 ${85 + ((0.68 + index * 0.618) % 1) * 250})`;
}

export function NodeName({ colorIndexes, node }: { colorIndexes: ColorIndexes; node: string | null }) {
  return (
    <span class="node">
      <i style={{ background: getNodeColor(colorIndexes, node) }} />
      <WrappedText text={node ?? "no node"} />
    </span>
  );
}

/** Links a row to the finding with that `number`. Renders nothing for 0. */
export function FindingBadge({ number }: { number: number }) {
  if (number === 0) return null;
  return (
    <span class="badge" role="img" aria-label={`finding ${number}`}>
      {number}
    </span>
  );
}
