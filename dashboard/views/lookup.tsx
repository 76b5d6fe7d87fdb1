import { useState } from "preact/hooks";
import type { OperationResult } from "../data/admin-client.ts";
import type { DialogOpeners } from "./panel-props.ts";

type Props = Pick<OperationResult<"status">, "types"> & Pick<DialogOpeners, "openEntityDialog">;

/** A type with a composite id has 1 input per attribute. */
export function EntityLookup({ types, openEntityDialog }: Props) {
  const typeNames = Object.keys(types).sort();
  const [selectedType, setSelectedType] = useState("");
  const type = typeNames.includes(selectedType) ? selectedType : typeNames[0];
  if (type === undefined) return null;
  const attributeNames = types[type]!.id;
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    const values = new FormData(event.target as HTMLFormElement).getAll("idValue") as string[];
    const id = attributeNames
      ? Object.fromEntries(attributeNames.map((name, index) => [name, values[index]!]))
      : values[0]!;
    openEntityDialog({ type, id });
  };
  return (
    <form role="search" onSubmit={onSubmit}>
      <select
        aria-label="Entity type"
        value={type}
        onChange={(event) => setSelectedType(event.currentTarget.value)}
      >
        {typeNames.map((name) => (
          <option>{name}</option>
        ))}
      </select>
      {(attributeNames ?? ["Entity id"]).map((name) => (
        <input key={name} name="idValue" aria-label={name} placeholder={name} required autocomplete="off" />
      ))}
      <button>Look up</button>
    </form>
  );
}
