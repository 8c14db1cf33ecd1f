// What became of a suite's tests, and the lines that sum up several suites.

export interface Outcome {
  passed: number;
  /** The name of each test that failed, and below it the cause, where the suite gives one. */
  failed: string[];
  /** The reason for each test that was skipped. */
  skipped: string[];
}

export interface Finished extends Outcome {
  name: string;
  seconds: number;
}

export const emptyOutcome = (): Outcome => ({ passed: 0, failed: [], skipped: [] });

/** A suite that did not build, crashed or found no test must not look like one that passed. */
export function withExit(outcome: Outcome, succeeded: boolean): Outcome {
  if (outcome.failed.length) return outcome;
  if (!succeeded) return { ...outcome, failed: ["the suite did not run to its end"] };
  return outcome.passed + outcome.skipped.length ? outcome : { ...outcome, failed: ["the suite ran no test"] };
}

/** Reads what `cargo test` prints. A test's own output may break its line, so the counts come from the totals. */
export function fromCargo(output: string): Outcome {
  const totals = [...output.matchAll(/^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored/gm)];
  const [passed, failed, ignored] = [1, 2, 3].map((column) => totals.reduce((sum, total) => sum + Number(total[column]), 0));
  const names = [...output.matchAll(/^test (.+?) +\.\.\. FAILED/gm)].map(([, name]) => name);
  const reasons = [...output.matchAll(/^test (.+?) +\.\.\. ignored(?:, (.*))?/gm)].map(([, name, reason]) => reason ?? `${name} is ignored`);
  const filled = (texts: string[], length: number): string[] => Array.from({ length }, (_, index) => texts[index] ?? "see the output above");
  return { passed, failed: filled(names, failed), skipped: filled(reasons, ignored) };
}

export function summary(suites: Finished[]): string {
  const counts = ({ passed, failed, skipped }: Outcome): string => `${passed} passed, ${failed.length} failed, ${skipped.length} skipped`;
  const width = Math.max(...suites.map(({ name }) => name.length));
  const rows = suites.map((suite) => `  ${suite.name.padEnd(width)}  ${counts(suite)}, in ${suite.seconds} s`);
  const skipped = suites.flatMap((suite) => suite.skipped.map((reason) => `in ${suite.name}: ${reason}`));
  const failed = suites.flatMap((suite) => suite.failed.map((test) => `in ${suite.name}: ${test}`));
  return [
    "Summary of all suites",
    ...rows,
    ...Object.entries(Object.groupBy(skipped, String)).map(([reason, tests]) => `Skipped ${tests?.length} ${reason}`),
    ...failed.map((test) => `Failed ${test}`),
    counts({ passed: suites.reduce((sum, { passed }) => sum + passed, 0), failed, skipped }),
  ].join("\n");
}
