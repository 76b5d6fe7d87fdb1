import { useState } from "preact/hooks";
import { formatId, formatNumber } from "../../../core/format.ts";
import { callAdmin, type Inspection, type OperationResult } from "../../data/admin-client.ts";
import { formatInlineJson } from "../../data/display-text.ts";
import { usePages } from "../../data/use-pages.ts";
import { PagedTable } from "../paged-table.tsx";
import { createTextColumn } from "../table.tsx";

const PAGE_SIZE = 20;

type Entry = OperationResult<"readCollection">["entries"][number];

interface Props {
  inspection: Inspection;
  collection: Inspection["collections"][number];
}

function CollectionEntries({ inspection, collection: { name, kind } }: Props) {
  const [startText, setStartText] = useState("");
  const [reverse, setReverse] = useState(false);
  const { type, id } = inspection;
  const isList = kind === "list";
  const firstKey = startText === "" ? undefined : isList ? Number(startText) : startText;
  const readPage = async (start = firstKey) => {
    const page = await callAdmin("readCollection", { type, id, name, start, reverse, limit: PAGE_SIZE });
    return { rows: page.entries, nextCursor: page.nextStart ?? undefined };
  };
  const pages = usePages(readPage, { queryKey: `${reverse} ${startText}`, revision: inspection });
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    setStartText(new FormData(event.target as HTMLFormElement).get("start") as string);
  };
  const startLabel = isList ? "Start at index" : "Start at key";
  return (
    <>
      <form class="toolbar" onSubmit={onSubmit}>
        <input
          name="start"
          aria-label={startLabel}
          placeholder={startLabel}
          autocomplete="off"
          {...(isList && { inputMode: "numeric", pattern: "\\d{1,15}" })}
        />
        <button>Go</button>
        <label>
          <input type="checkbox" checked={reverse} onChange={() => setReverse(!reverse)} /> Reverse
        </label>
      </form>
      <PagedTable
        label={name}
        pages={pages}
        columns={[
          createTextColumn<Entry>(isList ? "Index" : "Key", ({ key }) => formatId(String(key))),
          { ...createTextColumn<Entry>("Value", ({ value }) => formatInlineJson(value)), class: "fill" },
        ]}
        getRowKey={({ key }) => key}
        emptyText={startText === "" ? "It is empty." : "No entry is in that range."}
      />
    </>
  );
}

/** Reading entries activates the entity, so they are read only once the user expands the collection. */
function Collection(props: Props) {
  const [isOpen, setIsOpen] = useState(false);
  const { name, kind, entryCount } = props.collection;
  return (
    <details onToggle={({ currentTarget }) => setIsOpen(currentTarget.open)}>
      <summary>
        {name}{" "}
        <span class="muted">
          {kind === "list" ? "list" : "sorted map"}, {formatNumber(entryCount)}{" "}
          {entryCount === 1 ? "entry" : "entries"}
        </span>
      </summary>
      {isOpen && <CollectionEntries {...props} />}
    </details>
  );
}

export function Collections({ inspection }: Pick<Props, "inspection">) {
  if (inspection.collections.length === 0) return null;
  return (
    <section>
      <h3>Collections</h3>
      {inspection.collections.map((collection) => (
        <Collection key={collection.name} inspection={inspection} collection={collection} />
      ))}
    </section>
  );
}
