// The view lives after the '#' of the address, so reload, Back and a pasted link all work.
'use strict';

const NARROWING = /** @type {const} */ (['host', 'container', 'comm', 'pid', 'tid', 'cpu']);
const VIEW_KEYS = /** @type {const} */ ([
  ...NARROWING,
  'time', 'baseline', 'window', 'scope', 'event', 'unit', 'search', 'zoom', 'sort', 'order',
  'function', 'binary', 'sharing',
]);

/** @typedef {Record<typeof VIEW_KEYS[number], string>} View What is not set is empty. */

/** @type {(fields: Partial<Record<string, string>>) => string} The same for equal fields. */
function encodeFields(fields) {
  const set = Object.keys(fields).filter((key) => fields[key]);
  // Times stay readable.
  const encode = (text = '') => encodeURIComponent(text).replace(/%3A|%2C/g, decodeURIComponent);
  return set.sort().map((key) => `${key}=${encode(fields[key])}`).join('&');
}

class Address {
  view = Address.#parse('');
  #onChange;
  #onToken;

  /**
   * @param {() => void} onChange
   * @param {(readings: string[]) => void} onToken Gets what a token in the address could stand for.
   */
  constructor(onChange, onToken) {
    this.#onChange = onChange;
    this.#onToken = onToken;
    addEventListener('hashchange', () => this.open(location.hash.slice(1)));
  }

  /** @param {string} text What follows the '#'. */
  open(text) {
    const token = new RegExp(`(?:^|&)token=(.*?)(?=&(?:${VIEW_KEYS.join('|')})=|$)`).exec(text);
    const rest = token ? text.replace(token[0], '') : text;
    if (rest || !token) this.view = Address.#parse(rest);
    this.#write(false);
    // A token can hold a '%' of its own.
    const decoded = token?.[1].replace(/%[2-7][0-9a-f]/gi, decodeURIComponent) ?? '';
    if (token) this.#onToken([...new Set([decoded, token[1]])]);
    this.#onChange();
  }

  /**
   * @param {Partial<View>} changes
   * @param {boolean} step Whether Back undoes it.
   */
  change(changes, step = true) {
    const before = encodeFields(this.view);
    this.view = { ...this.view, ...changes };
    this.#write(step && encodeFields(this.view) !== before);
    this.#onChange();
  }

  /** @returns {Question} */
  get narrowing() {
    return Object.fromEntries(NARROWING.map((key) => [key, this.view[key]]));
  }

  /** @param {string} text */
  static #parse(text) {
    const fields = new URLSearchParams(text.replaceAll('+', '%2B'));
    return /** @type {View} */ (Object.fromEntries(VIEW_KEYS.map((key) => [key, fields.get(key) ?? ''])));
  }

  /** @param {boolean} step */
  #write(step) {
    const text = encodeFields(this.view);
    history[step ? 'pushState' : 'replaceState'](null, '', location.pathname + (text && `#${text}`));
  }
}
