import type { StandardSchemaV1 } from "@standard-schema/spec";

const MAX_REPORTED_ISSUES = 5;

export function formatSchemaIssues(issues: readonly StandardSchemaV1.Issue[]): string {
  const descriptions = issues.slice(0, MAX_REPORTED_ISSUES).map(({ path = [], message }) => {
    const pathText = path
      .map((segment) => String(typeof segment === "object" ? segment.key : segment))
      .join(".");
    return pathText ? `${pathText}: ${message}` : message;
  });
  return descriptions.join("; ");
}
