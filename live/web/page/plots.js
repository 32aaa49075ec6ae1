// The last minutes of a capture, by the second. Each figure has a scale of its own.
'use strict';

class Plot {
  /** @type {Second[]} */
  #seconds = [];
  /** @type {number | null} */
  #hover = null;
  #figure = byId('plots').appendChild(element('figure'));
  #caption = this.#figure.appendChild(element('figcaption'));
  #canvas = this.#figure.appendChild(element('canvas'));
  #value = element('span');
  #field;
  #format;
  #isShown;

  /**
   * @param {string} title
   * @param {string} field
   * @param {(value: number) => string} format
   * @param {((value: number | null) => boolean) | null} isShown If given, some second must pass this.
   */
  constructor(title, field, format, isShown = null) {
    this.#field = field;
    this.#format = format;
    this.#isShown = isShown;
    this.#caption.append(element('b', title), this.#value);
    this.#canvas.addEventListener('pointermove', (event) => this.#point(event.offsetX));
    this.#canvas.addEventListener('pointerleave', () => this.#point(null));
    whenLookChanges(this.#canvas, () => this.#draw());
  }

  /** @param {Second[]} seconds */
  show(seconds) {
    if (seconds === this.#seconds) return;
    this.#seconds = seconds;
    this.#figure.hidden = this.#isShown !== null && !seconds.some((second) => this.#isShown?.(second[this.#field]));
    this.#draw();
  }

  /** @param {number | null} x */
  #point(x) {
    this.#hover = x;
    this.#draw();
  }

  #draw() {
    const seconds = this.#seconds;
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const pen = penFor(this.#canvas);
    if (width === 0 || seconds.length === 0) return;
    const values = seconds.map((second) => second[this.#field]);
    const span = [15, 30, 60, 120].find((length) => length >= seconds[0].age) ?? 300;
    const top = Math.max(...values.map((value) => value ?? 0));
    /** @type {(index: number) => number} */
    const x = (index) => (width - 2) * (1 - seconds[index].age / span);
    /** @type {(value: number) => number} */
    const y = (value) => 15 + (height - 29) * (1 - value / (top || 1));

    pen.fillStyle = colour('line');
    for (const value of [0, top]) pen.fillRect(0, y(value), width, 1);
    pen.fillStyle = colour('faint');
    if (top !== 0) pen.fillText(this.#format(top), 0, 11);
    pen.fillText(span < 120 ? `-${span} s` : `-${span / 60} min`, 0, height - 1);

    const age = this.#hover === null ? 0 : Math.round(span * (1 - this.#hover / width));
    const marked = Math.min(Math.max(seconds.length - 1 - age, 0), seconds.length - 1);
    if (this.#hover !== null) pen.fillRect(x(marked), 15, 1, y(0) - 15);
    pen.textAlign = 'right';
    pen.fillText(seconds[marked].age ? `${seconds[marked].age} s earlier` : 'latest', width, height - 1);
    const shown = values[marked];
    setText(this.#value, shown === null ? '-' : this.#format(shown));

    Object.assign(pen, { strokeStyle: colour('plot'), lineWidth: 1.5, lineCap: 'round', lineJoin: 'round' });
    values.forEach((value, index) => {
      if (value === null) return;
      // A point with no neighbour still shows, as a dot.
      if ((values[index - 1] ?? null) === null) pen.moveTo(x(index) - 0.5, y(value));
      pen.lineTo(x(index), y(value));
    });
    pen.stroke();
  }
}

/** @returns {Plot[]} */
function makePlots() {
  /** @type {(title: string, field: string) => Plot} */
  const rate = (title, field) =>
    new Plot(title, field, (value) => inUnits(value, 1000, ['%']), (value) => value !== null);
  return [
    new Plot('Input', 'bytes', (value) => `${inUnits(value, 1024, [' B', ' KiB', ' MiB', ' GiB'])}/s`),
    new Plot('Samples', 'samples', perSecond),
    rate('L1 miss', 'l1d'),
    rate('LLC miss', 'llc'),
    rate('TLB miss', 'tlb'),
    rate('Mispredicted', 'branch'),
    new Plot('Gaps', 'gaps', perSecond),
    new Plot('Lost records', 'lost', perSecond, Boolean),
  ];
}
