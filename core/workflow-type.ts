/** The runs of a workflow are the entities of a built-in type that is named after it. */
const WORKFLOW_TYPE_PREFIX = "shardling.workflow.";

export const getWorkflowType = (name: string) => WORKFLOW_TYPE_PREFIX + name;

/** Returns undefined unless `type` is that of a workflow's runs. */
export function getWorkflowName(type: string): string | undefined {
  return type.startsWith(WORKFLOW_TYPE_PREFIX) ? type.slice(WORKFLOW_TYPE_PREFIX.length) : undefined;
}

/** Returns the sorted names of the workflows in a type catalog. */
export function listWorkflowNames(types: object): string[] {
  return Object.keys(types)
    .flatMap((type) => getWorkflowName(type) ?? [])
    .sort();
}
