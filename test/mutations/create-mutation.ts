type Edit = [file: string, original: string, replacement: string];

export const createMutation = (rule: string, failingTest: string, ...edits: Edit[]) => ({
  rule,
  edits,
  failingTest,
});
