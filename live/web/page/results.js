// The tables of `annotate`, `calls` and `c2c`, from their --format json.
'use strict';

/** @typedef {[key: string, title: string, format?: (value: number) => string]} Column Without a format, text. */

/** @type {(value: number) => string} */
const share = (value) => percent(value, 100);

/**
 * A column that has nothing to show is left out.
 * @param {Result[]} rows
 * @param {Column[]} columns
 * @param {string} [barKey] The figure that each row's bar goes by.
 * @returns {HTMLElement}
 */
function resultTable(rows, columns, barKey = '') {
  const shown = columns.filter(([key]) => rows.some((row) => row[key]));
  const largest = rows.reduce((most, row) => Math.max(most, Number(row[barKey] ?? 0)), 0);
  const table = element('table', '', 'results');
  table.createTHead().insertRow().append(...shown.map(([, title, format]) => element('th', title, format ? '' : 'text')));
  const body = table.createTBody();
  for (const row of rows) {
    const line = body.appendChild(element('tr'));
    line.style.setProperty('--share', percent(Number(row[barKey] ?? 0), largest));
    for (const [key, , format] of shown) {
      const value = row[key] ?? '';
      line.append(element('td', format && value !== '' ? format(Number(value)) : `${value}`, format ? '' : 'text'));
    }
  }
  const box = element('div', '', 'scrolls');
  box.tabIndex = 0;
  box.append(table);
  return box;
}

/** @type {(results: Results, event: string) => Node[]} */
function codeListing({ rows = [] }, event) {
  const own = rows.some((row) => row.event === event) ? rows.filter((row) => row.event === event) : rows;
  const lines = own.map((row, index) => ({
    ...row,
    ...(row.count ? {} : { count: null, share: null }),
    ...(row.srcline === own[index - 1]?.srcline ? { srcline: null, source: null } : {}),
    insn: row.target ? `${row.insn} <${row.target}>` : row.insn,
  }));
  /** @type {Column[]} */
  const columns = [
    ['share', 'Share', share],
    ['count', 'Count', count],
    ['taken_share', 'Taken', share],
    ['mispredicted', 'Mispredicted', count],
    ['l1d_misses', 'L1 misses', count],
    ['llc_misses', 'LLC misses', count],
    ['tlb_misses', 'TLB misses', count],
    ['mean_latency', 'Latency', (value) => value.toFixed(1)],
    ['data_source', 'Data from'],
    ['symoff', 'Offset'],
    ['insn', 'Instruction'],
    ['srcline', 'Line'],
    ['source', 'Source'],
  ];
  return [resultTable(lines, columns, 'count')];
}

/** @type {(results: Results) => Node[]} */
function callTables({ functions = [], histogram = [], calls = [], tree = [] }) {
  if (functions.length === 0) return [element('p', 'It was not called in this view.')];
  const { unit } = functions[0];
  const cost = unit === 'ns' ? duration : (/** @type {number} */ value) => `${count(value)} ${unit}`;
  /** @type {Column[]} */
  const costs = [['duration', 'Duration', duration], ['on_cpu', 'On CPU', duration], ['instructions', 'Instructions', count]];
  /** @type {Column} */
  const began = ['time', 'Began', (time) => (time / 1e9).toFixed(6)];
  const slowest = [...calls].sort((a, b) => Number(a.rank) - Number(b.rank));
  const callees = tree
    .filter(({ rank }) => rank === 1)
    .map((row) => ({ ...row, symbol: '  '.repeat(Number(row.depth)) + row.symbol }));
  const by = unit === 'ns' ? 'duration' : 'instructions';
  return [
    resultTable(functions, [
      ['calls', 'Calls', count],
      ['with_gap', 'With a gap', count],
      ['unfinished', 'Unfinished', count],
      ['median', 'Median', cost],
      ['p99', '99%', cost],
      ['longest', 'Longest', cost],
    ]),
    element('h4', 'Histogram'),
    resultTable(histogram, [['from', 'From', cost], ['below', 'Below', cost], ['calls', 'Calls', count]], 'calls'),
    element('h4', 'The slowest calls'),
    resultTable(slowest, [began, ...costs, ['tid', 'Thread', String], ['comm', 'Name']], by),
    element('h4', 'What the slowest did'),
    resultTable(callees, [...costs, ['calls', 'Calls', count], ['symbol', 'Function']], by),
  ];
}

/** @type {(results: Results) => Node[]} */
function sharingTables({ rows = [], uses = [] }) {
  if (rows.length === 0) return [element('p', 'No cache line is written by one thread and used by another.')];
  const lines = rows.map((row) => ({ ...row, sharing: `${row.sharing}`.replace('_', ' ') }));
  /** @type {Column[]} */
  const columns = [
    ['data_sym', 'Data'],
    ['cacheline', 'Cache line'],
    ['sharing', 'Kind'],
    ['share', 'Share of latency', share],
    ['samples', 'Samples', count],
    ['stores', 'Stores', count],
    ['misses', 'Misses', count],
    ['threads', 'Threads', count],
    ['pid', 'Process', String],
  ];
  /** @type {Column[]} */
  const useColumns = [
    ['offset', 'Offset'],
    ['member', 'Data'],
    ['tid', 'Thread', String],
    ['comm', 'Name'],
    ['loads', 'Loads', count],
    ['stores', 'Stores', count],
    ['mean_latency', 'Latency', (value) => value.toFixed(1)],
    ['code', 'Code'],
    ['srcline', 'Line'],
  ];
  const details = rows.map(({ cacheline, data_sym: name, pid }) => {
    const made = element('details');
    const own = uses.filter((use) => use.cacheline === cacheline && (pid === null || use.pid === pid));
    made.append(element('summary', `Who uses ${name ? `${name} at ` : ''}${cacheline}`), resultTable(own, useColumns));
    return made;
  });
  return [resultTable(lines, columns, 'cost'), ...details];
}

/** @type {WeakMap<Element, unknown>} */
const shownAnswers = new WeakMap();

/** @type {(box: Element, inquiry: Inquiry<Results>, make: (results: Results) => Node[]) => void} */
function drawResults(box, { answer, status }, make) {
  if (shownAnswers.get(box) === (answer ?? status)) return;
  shownAnswers.set(box, answer ?? status);
  box.replaceChildren(...(answer ? make(answer) : [element('p', status)]));
  // A long listing opens at its hottest line.
  const hottest = box.querySelector('tr[style*="100.0%"]');
  if (box.id === 'code' && hottest instanceof HTMLElement) box.children[0].scrollTop = hottest.offsetTop - 160;
}
