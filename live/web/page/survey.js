// Keeps the survey of a growing ring up to date by asking only for its end.
'use strict';

/** @type {(timeline: Timeline) => Span | null} */
function extentOf({ steps, sampled }) {
  const spans = [...steps, ...sampled];
  if (spans.length === 0) return null;
  const from = spans.reduce((least, span) => Math.min(least, span[0]), Infinity);
  return [from, spans.reduce((most, span) => Math.max(most, span[1]), from + 1e-6)];
}

/** @type {(known: Survey, tail: Survey, cut: number) => Survey} `tail` replaces all from `cut` on. */
function withTail(known, tail, cut) {
  /**
   * @template {unknown[]} Choice
   * @param {Choice[]} older
   * @param {Choice[]} newer
   */
  const union = (older, newer) => {
    const listed = new Set(older.map((choice) => `${choice.slice(0, -1)}`));
    return [...older, ...newer.filter((choice) => !listed.has(`${choice.slice(0, -1)}`))];
  };
  return {
    ...known,
    bars: [...known.bars.filter(([from]) => from < cut), ...tail.bars],
    sampled: [...known.sampled, ...tail.sampled],
    triggers: [...known.triggers.filter(([start]) => start < cut), ...tail.triggers.filter(([start]) => start >= cut)],
    hosts: union(known.hosts, tail.hosts),
    containers: union(known.containers, tail.containers),
    names: union(known.names, tail.names),
    threads: union(known.threads, tail.threads),
    cpus: union(known.cpus, tail.cpus),
  };
}

/** @type {(server: Server, inquiry: Inquiry<Survey>) => (signal: AbortSignal) => Promise<void>} */
function surveyUpdater(server, inquiry) {
  const LATE = 10; // Seconds by which samples can reach the ring after later ones.
  const TAILS = 30; // After so many, all is read again, as the ring drops its oldest.
  const REST = 4; // Turns to sit out when nothing is new. Summaries alone, which come slowly, rest for TAILS.
  let [tails, resting, end] = [0, 0, 0];
  return async (signal) => {
    const known = inquiry.reply?.answer;
    const [from, to] = (known && extentOf(known)) ?? [0, 0];
    const cut = known?.bars.filter((bar) => bar[0] < to - LATE).at(-1)?.[0];
    if (resting > 0 && --resting > 0) return undefined;
    if (known && to === end && to !== 0) resting = cut === undefined ? TAILS : REST;
    end = to;
    if (!known || cut === undefined || ++tails % TAILS === 0) return inquiry.askAgain(signal);
    const time = `${timeText(cut, known.wall, 1e-6)},`;
    const width = `${Math.round((to - from) * 1e6)}`; // A thousandth, in nanoseconds.
    const tail = /** @type {Reply<Survey>} */ (await server.ask({ ...inquiry.question, time, width }, signal));
    if (tail.answer.steps.length !== 0 || tail.answer.wall !== known.wall) return inquiry.askAgain(signal);
    return inquiry.take({ ...tail, answer: withTail(known, tail.answer, cut) }, signal);
  };
}
