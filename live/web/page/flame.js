// Callers above callees. A zoom is a path of names, so it lasts through updates and fits in the address.
'use strict';

/**
 * @typedef {object} Frame
 * @property {number} depth
 * @property {string} name
 * @property {string} binary
 * @property {number[]} weights
 * @property {Change} [change]
 * @property {Frame} [parent]
 * @property {Frame[]} children
 */

class FlameGraph {
  static ROW = 20;
  static LETTER = 7.3;
  static HINT = 'Click or Enter zooms, Esc zooms out, the arrows move, and O opens a function.';
  #box = byId('flame');
  /** @type {Flame | undefined} */
  #flame;
  /** @type {Frame | undefined} */
  #root;
  /** @type {Frame | undefined} */
  #zoomed;
  #unit = 0;
  #search = '';
  #drawn = '';
  /** @type {Map<string, HTMLElement>} By path. They outlast updates, and so do focus and half a click. */
  #elements = new Map();
  /** @type {Map<EventTarget | null, Frame>} From left to right, each before those that it calls. */
  #frames = new Map();
  #address;
  #open;

  /**
   * @param {Address} address
   * @param {(name: string, binary: string) => void} open
   */
  constructor(address, open) {
    this.#address = address;
    this.#open = open;
    const box = this.#box;
    box.addEventListener('click', ({ target }) => this.#frames.has(target) && this.#zoomTo(this.#frames.get(target)));
    box.addEventListener('keydown', (event) => this.#press(event));
    box.addEventListener('pointerover', ({ target }) => this.#describe(target));
    box.addEventListener('pointerleave', () => this.#describe(document.activeElement));
    box.addEventListener('focusin', ({ target }) => {
      for (const each of this.#elements.values()) each.tabIndex = each === target ? 0 : -1;
      this.#describe(target);
    });
    byId('unzoom').addEventListener('click', () => this.#zoomTo(this.#root));
    byId('open').addEventListener('click', () => this.#zoomed && open(this.#zoomed.name, this.#zoomed.binary));
    byId('unit').addEventListener('change', () => address.change({ unit: selectById('unit').value }));
    new ResizeObserver(() => this.show(this.#flame)).observe(box);
    this.#describe(null);
  }

  /** @param {Flame | undefined} flame */
  show(flame) {
    const { unit, search, zoom } = this.#address.view;
    const look = JSON.stringify([unit, search, zoom, this.#box.clientWidth]);
    if (flame === this.#flame && look === this.#drawn) return;
    if (flame !== this.#flame) this.#root = FlameGraph.#treeOf(flame?.nodes ?? []);
    this.#flame = flame;
    this.#drawn = look;
    const units = flame?.units ?? [];
    this.#unit = Math.max(units.indexOf(unit), 0);
    this.#search = search.trim().toLowerCase();
    offer(selectById('unit'), units.map((each) => [each, each]), units[this.#unit] ?? '');
    byId('unit').hidden = units.length < 2;
    this.#draw();
  }

  /** @param {FlameNode[]} nodes */
  static #treeOf(nodes) {
    /** @type {Frame[]} */
    const path = [];
    for (const [depth, name, binary, weights, change] of nodes) {
      path[depth] = { depth, name, binary, weights, change, parent: path[depth - 1], children: [] };
      path[depth - 1]?.children.push(path[depth]);
    }
    return path.at(0);
  }

  /** @param {Frame | undefined} frame */
  #zoomTo(frame) {
    const path = [];
    for (; frame?.parent; frame = frame.parent) path.unshift(frame.name, frame.binary);
    // No name holds a control character.
    this.#address.change({ zoom: path.join('\t') });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const frame = this.#frames.get(event.target);
    if (!frame || event.ctrlKey || event.altKey || event.metaKey) return;
    const shown = [...this.#frames.values()];
    const row = shown.filter(({ depth }) => depth === frame.depth);
    const below = shown.filter(({ parent }) => parent === frame).sort((a, b) => this.#weight(b) - this.#weight(a));
    /** @type {(next: Frame | undefined) => void} */
    const goTo = (next) => {
      for (const each of this.#elements.values()) if (this.#frames.get(each) === next) each.focus();
    };
    /** @type {Record<string, (() => unknown) | undefined>} */
    const actions = {
      ArrowLeft: () => goTo(row[row.indexOf(frame) - 1]),
      ArrowRight: () => goTo(row[row.indexOf(frame) + 1]),
      ArrowUp: () => goTo(frame.parent),
      ArrowDown: () => goTo(below[0]),
      Enter: () => this.#zoomTo(frame),
      ' ': () => this.#zoomTo(frame),
      Escape: () => this.#zoomTo(this.#root),
      o: () => frame.binary && this.#open(frame.name, frame.binary),
    };
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (action) event.preventDefault();
    action?.();
  }

  /** @param {Frame | undefined} frame */
  #weight(frame) {
    return frame?.weights[this.#unit] ?? 0;
  }

  /** @param {Frame} frame */
  #label(frame) {
    const unit = this.#flame?.units[this.#unit];
    const [before = 0, after = 0, noise = false] = frame.change ?? [];
    const figures = frame.change
      ? `From ${count(before)} to ${count(after)} ${unit}${noise ? ', within noise' : ''}`
      : `${percent(this.#weight(frame), this.#weight(this.#root))}, ${count(this.#weight(frame))} ${unit}`;
    return `${figures}: ${frame.name}${frame.binary && ` in ${frame.binary}`}`;
  }

  /** @param {EventTarget | null} target */
  #describe(target) {
    const frame = this.#frames.get(target);
    setText(byId('frame'), frame ? this.#label(frame) : FlameGraph.HINT);
  }

  /** @param {Frame} frame */
  #isMatch(frame) {
    return this.#search !== '' && frame.depth > 0 && matches(this.#search, frame.name, frame.binary);
  }

  /**
   * @param {Frame} frame
   * @returns {number}
   */
  #matchedWeight(frame) {
    if (this.#isMatch(frame)) return this.#weight(frame);
    return frame.children.reduce((sum, child) => sum + this.#matchedWeight(child), 0);
  }

  /**
   * Warm for a program's code, blue for the kernel's, grey for what is no function. In a comparison, red is
   * more and blue is less. All are light, for dark text in either scheme.
   * @param {Frame} frame
   */
  static #colour({ name, binary, change }) {
    const grey = 'hsl(220 14% 80%)';
    if (change) {
      const [before, after, noise] = change;
      const lightness = 88 - (20 * Math.abs(after - before)) / (after + before);
      return noise || after === before ? grey : `hsl(${after > before ? 2 : 212} 95% ${lightness}%)`;
    }
    if (!binary) return grey;
    let hash = 0;
    for (let at = 0; at < name.length; ++at) hash = (hash * 31 + name.charCodeAt(at)) % 9973;
    return `hsl(${(binary.startsWith('[kernel') ? 185 : 12) + (hash % 36)} 88% ${66 + (hash % 11)}%)`;
  }

  /** @returns {[reached: Frame[], missing: string | undefined]} */
  #followZoom() {
    const { zoom } = this.#address.view;
    const names = zoom ? zoom.split('\t') : [];
    const reached = this.#root && this.#weight(this.#root) > 0 ? [this.#root] : [];
    for (let at = 0; at < names.length; at += 2) {
      const next = reached.at(-1)?.children.find(({ name, binary }) => name === names[at] && binary === names[at + 1]);
      if (!next || this.#weight(next) === 0) return [reached, names.at(-2)];
      reached.push(next);
    }
    return [reached, undefined];
  }

  #draw() {
    const [reached, missing] = this.#followZoom();
    const zoomed = (this.#zoomed = reached.at(-1));
    const pixels = this.#box.clientWidth;
    const hadFocus = this.#box.contains(document.activeElement);
    const stale = this.#elements;
    this.#elements = new Map();
    this.#frames.clear();

    /** @type {(frame: Frame, parentPath: string, left: number) => void} */
    const place = (frame, parentPath, left) => {
      const above = frame.depth < reached.length - 1;
      const width = above ? 1 : this.#weight(frame) / this.#weight(zoomed);
      if (width * pixels < 1) return;
      const path = `${parentPath}\t${frame.name}\t${frame.binary}`;
      const shown = stale.get(path) ?? this.#newElement();
      stale.delete(path);
      this.#elements.set(path, shown);
      this.#frames.set(shown, frame);
      setText(shown, width * pixels > 28 ? fitName(frame.name, (width * pixels) / FlameGraph.LETTER) : '');
      shown.className = this.#isMatch(frame) ? 'match' : above ? 'above' : '';
      shown.title = shown.ariaLabel = this.#label(frame);
      Object.assign(shown.style, {
        left: `${100 * left}%`,
        width: `${100 * width}%`,
        top: `${frame.depth * FlameGraph.ROW}px`,
        background: FlameGraph.#colour(frame),
      });
      for (const child of above ? [reached[frame.depth + 1]] : frame.children) {
        place(child, path, left);
        left += this.#weight(child) / this.#weight(zoomed);
      }
    };
    if (zoomed) place(reached[0], '', 0);
    for (const each of stale.values()) each.remove();

    const elements = [...this.#elements.values()];
    if (elements.length > 0 && !elements.some((each) => each.tabIndex === 0)) {
      elements[reached.length - 1].tabIndex = 0;
      if (hadFocus) elements[reached.length - 1].focus({ preventScroll: true });
    }
    this.#describe(this.#box.querySelector(':hover') ?? document.activeElement);
    this.#drawNotes(zoomed, missing);
  }

  #newElement() {
    const made = this.#box.appendChild(element('div'));
    made.tabIndex = -1;
    made.setAttribute('role', 'button');
    return made;
  }

  /**
   * @param {Frame | undefined} zoomed
   * @param {string | undefined} missing
   */
  #drawNotes(zoomed, missing) {
    byId('unzoom').hidden = !this.#address.view.zoom;
    byId('open').hidden = !zoomed?.binary;
    const matched = zoomed && this.#search ? percent(this.#matchedWeight(zoomed), this.#weight(zoomed)) : '';
    setText(byId('matched'), matched && `${matched} of the view matches.`);
    const gone = zoomed && missing ? `${splitName(missing)[1]} has no samples here, so this shows ${zoomed.name}.` : '';
    setText(byId('flame-note'), gone || (zoomed?.change ? 'Red rose, blue fell, and grey is within noise.' : ''));
  }
}
