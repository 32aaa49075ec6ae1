// Numbers and times as text.
'use strict';

/** @typedef {[from: number, to: number]} Span In seconds. */

/** @type {(part: number, whole: number) => string} */
const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @type {(value: number) => string} */
const count = (value) => value.toLocaleString('en', { maximumFractionDigits: 2 });

/** @type {(value: number, step: number, units: string[]) => string} */
function inUnits(value, step, units) {
  let index = 0;
  for (; value >= step && index + 1 < units.length; ++index) value /= step;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))}${units[index]}`;
}

/** @type {(value: number) => string} */
const perSecond = (value) => `${inUnits(value, 1000, ['', 'k', 'M', 'G', 'T'])}/s`;

/** @type {(nanoseconds: number) => string} */
const duration = (nanoseconds) => inUnits(nanoseconds, 1000, [' ns', ' \u00b5s', ' ms', ' s']);

/**
 * The least length of time that is round on a clock, and no shorter than `seconds`.
 * @type {(seconds: number) => number}
 */
function roundLength(seconds) {
  if (seconds > 86400) return Math.ceil(seconds / 86400) * 86400;
  const tens = 10 ** Math.floor(Math.log10(Math.max(seconds, 1e-6)));
  const lengths =
    seconds <= 10
      ? [1, 2, 5, 10].map((factor) => factor * tens)
      : [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
  return lengths.find((length) => length >= seconds) ?? seconds;
}

/** @type {(time: number) => number} Seconds east of UTC. */
const zoneAt = (time) => -60 * new Date(1000 * time).getTimezoneOffset();

/**
 * As --time takes it, with enough decimals to tell apart times that are `unit` apart.
 * @type {(time: number, wall: boolean, unit: number) => string}
 */
function timeText(time, wall, unit) {
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(unit) - 1e-9), 0), 6);
  const plain = Math.max(time, 0).toFixed(decimals);
  if (!wall) return plain;
  const [whole, fraction] = plain.split('.');
  const zone = zoneAt(time);
  const local = new Date(1000 * (Number(whole) + zone)).toISOString().slice(0, 19);
  const offset = (zone < 0 ? '-' : '+') + new Date(1000 * Math.abs(zone)).toISOString().slice(11, 16);
  return local + (fraction ? `.${fraction}` : '') + (zone === 0 ? 'Z' : offset);
}

/** @type {(span: Span, wall: boolean, unit: number) => string} */
const spanText = (span, wall, unit) => span.map((time) => timeText(time, wall, unit)).join(',');

/**
 * Undoes timeText(). Anything else gives NaN.
 * @type {(text: string, wall: boolean) => number}
 */
function parseTime(text, wall) {
  if (!wall) return text ? Number(text) : NaN;
  const parts = /^(\d{4}-\d\d-\d\dT[\d:]+)(\.\d+)?(Z|[+-]\d\d:\d\d)$/.exec(text);
  return parts ? Date.parse(parts[1] + parts[3]) / 1000 + Number(parts[2] ?? 0) : NaN;
}

/**
 * Where a range lies. For the forms of --time that only tracepipe reads, that is known from its answer.
 * @type {(text: string, wall: boolean, header?: Header) => Span | null}
 */
function spanOf(text, wall, header) {
  if (!text) return null;
  const { from = '', to = '', wall_from = '', wall_to = '' } = header?.time ?? {};
  for (const ends of [text.split(','), wall ? [wall_from, wall_to] : [`${from}`, `${to}`]]) {
    const [start, end] = ends.map((each) => parseTime(each, wall));
    if (start <= end) return [start, end];
  }
  return null;
}
