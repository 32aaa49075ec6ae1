// What tracepipe sends to the page. Only the type checker reads this file. Times are in seconds.

/** @typedef {[value: number | null, text: string, unsure?: 1]} Figure */
/** @typedef {[name: string, binary: string, figures: Figure[]]} FunctionRow */
/**
 * @typedef {object} Functions
 * @property {string} total
 * @property {number} functions How many there are, of which `rows` has the hottest.
 * @property {{title: string, help: string}[]} columns
 * @property {string} unsure What the mark on a figure means.
 * @property {FunctionRow[]} rows
 */

/** @typedef {[before: number, after: number, noise: boolean]} Change */
/** @typedef {[depth: number, name: string, binary: string, weights: number[], change?: Change]} FlameNode */
/** @typedef {{units: string[], nodes: FlameNode[]}} Flame Each node comes before those that it calls. */

/**
 * @typedef {object} Links
 * @property {string} unit
 * @property {number} total
 * @property {boolean} cut The lightest pairs were left out.
 * @property {[name: string, binary: string, withCallees: number][]} functions
 * @property {[caller: number, callee: number, weight: number][]} pairs
 */

/** @typedef {{name: string, kind: string, table: Functions, flame: Flame, links: Links | null}} EventProfile */
/**
 * @typedef {object} Header As in every command's JSON.
 * @property {{from?: number, to?: number, wall_from?: string, wall_to?: string}} time
 * @property {string} lost
 * @property {string[]} notes
 */
/** @typedef {{header: Header, baseline?: Header, events: EventProfile[]}} Profile */

/** @typedef {[from: number, to: number, samples: number, gaps: number]} Bar */
/**
 * @typedef {object} Timeline
 * @property {boolean} wall Its times are since 1970, and not on perf's clock.
 * @property {Bar[]} steps From summaries.
 * @property {Bar[]} bars From samples.
 * @property {[from: number, to: number][]} sampled
 * @property {[start: number, from: number, to: number, text: string][]} triggers
 * @property {number} triggersLeftOut
 */
/**
 * @typedef {object} Choices Each ends with its samples, and the busiest come first.
 * @property {[string, number][]} hosts  Only of a fleet.
 * @property {[string, number][]} containers
 * @property {[string, number][]} names
 * @property {[pid: number, tid: number, name: string, samples: number][]} threads
 * @property {[number, number][]} cpus
 */
/** @typedef {Timeline & Choices} Survey */

/** @typedef {Record<string, string | number | null>} Result A row of a command's --format json. */
/** @typedef {Record<string, Result[] | undefined>} Results */

/** @typedef {{age: number} & Record<string, number | null>} Second */
/**
 * @typedef {object} Capture
 * @property {number} sequence
 * @property {boolean} ended
 * @property {boolean} failed
 * @property {string} source
 * @property {string} scope
 * @property {{label: string, value: string, alarming: boolean}[]} facts
 * @property {string[]} notices
 * @property {EventProfile[]} events
 * @property {Second[]} history
 */
/** @typedef {{archive: {name: string, grows: boolean} | null, capture: Capture | null}} State */

/** @typedef {Record<string, string>} Question Empty values count as absent. */
/**
 * @template Answer
 * @typedef {{warnings: string[], answer: Answer}} Reply
 */
/** @typedef {{view: string, state: State, answers: [Question, Reply<unknown>][]}} Saved */
