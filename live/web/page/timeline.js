// Samples over time, with gaps and triggers. Dragging chooses a range, or a baseline to compare it with.
'use strict';

class TimelineView {
  static COLUMN = 3; // Pixels.
  static TOP = 18;
  static AXIS = 17;
  #canvas = /** @type {HTMLCanvasElement} */ (byId('timeline'));
  /** @type {Timeline | undefined} */
  #timeline;
  /** @type {Span} */
  #extent = [0, 1];
  /** @type {Record<'time' | 'baseline', Span | null>} */
  #chosen = { time: null, baseline: null };
  /** @type {{key: 'time' | 'baseline', from: number, to: number} | null} In pixels. */
  #drag = null;
  /** @type {{samples: number, gaps: number, summarised: boolean}[]} */
  #columns = [];
  #comparing = false;
  #address;

  /**
   * @param {Address} address
   * @param {boolean} fixed Nothing can be chosen.
   */
  constructor(address, fixed) {
    this.#address = address;
    whenLookChanges(this.#canvas, () => this.#draw());
    this.#canvas.addEventListener('pointermove', (event) => this.#move(event.offsetX));
    this.#canvas.addEventListener('pointerleave', () => setText(byId('moment'), ''));
    if (!fixed) this.#canvas.addEventListener('pointerdown', (event) => this.#press(event));
    this.#canvas.addEventListener('pointerup', () => this.#release(true));
    this.#canvas.addEventListener('pointercancel', () => this.#release(false));
    byId('compare').addEventListener('click', () => {
      this.#comparing = !this.#comparing && !address.view.baseline;
      address.change({ baseline: '' });
    });
    byId('closer').addEventListener('click', () => address.change({ window: address.view.time }));
    byId('farther').addEventListener('click', () => address.change({ window: '' }));
    byId('clear').addEventListener('click', () => address.change({ time: '', baseline: '' }));
    for (const key of ['time', 'baseline']) {
      const input = inputById(key);
      input.readOnly = fixed;
      input.addEventListener('change', () => address.change({ [key]: input.value.trim() }));
    }
  }

  /**
   * @param {Inquiry<Survey>} survey
   * @param {Profile | undefined} profile
   */
  show(survey, profile) {
    const { view } = this.#address;
    const timeline = survey.reply?.answer;
    const wall = timeline?.wall ?? false;
    const extent = timeline && (spanOf(view.window, wall, undefined) ?? extentOf(timeline));
    if (!this.#drag) {
      this.#timeline = extent ? timeline : undefined;
      this.#extent = extent ?? [0, 1];
    }
    this.#chosen = {
      time: spanOf(view.time, wall, profile?.header),
      baseline: spanOf(view.baseline, wall, profile?.baseline),
    };
    for (const key of /** @type {const} */ (['time', 'baseline'])) {
      const input = inputById(key);
      if (input.dataset.shown !== view[key]) input.value = input.dataset.shown = view[key];
    }
    const comparing = this.#comparing || view.baseline !== '';
    byId('compare').setAttribute('aria-pressed', `${comparing}`);
    byId('baseline-field').hidden = !comparing;
    for (const id of ['compare', 'closer', 'clear']) inputById(id).disabled = !view.time && !view.baseline;
    byId('farther').hidden = !view.window;
    const dropped = timeline?.triggersLeftOut ? ` The first ${count(timeline.triggersLeftOut)} triggers are not marked.` : '';
    const hint = this.#comparing ? 'Now drag over the baseline.' : `Drag to choose a range.${dropped}`;
    setText(byId('timeline-note'), survey.status || (extent ? hint : 'No stored sample has a time yet.'));
    this.#draw();
  }

  /** @param {number} x */
  #timeAt(x) {
    const [from, to] = this.#extent;
    return from + ((to - from) * x) / this.#canvas.clientWidth;
  }

  /** @param {number} time */
  #xOf(time) {
    const [from, to] = this.#extent;
    return (this.#canvas.clientWidth * (time - from)) / (to - from);
  }

  /** @param {number} pixels */
  #lengthOf(pixels) {
    return ((this.#extent[1] - this.#extent[0]) * pixels) / this.#canvas.clientWidth;
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0 || !this.#timeline) return;
    const second = this.#address.view.time !== '' && (this.#comparing || event.shiftKey);
    this.#drag = { key: second ? 'baseline' : 'time', from: event.offsetX, to: event.offsetX };
    this.#canvas.setPointerCapture(event.pointerId);
  }

  /** @param {number} x */
  #move(x) {
    if (!this.#timeline) return;
    const within = Math.min(Math.max(x, 0), this.#canvas.clientWidth);
    const column = this.#columns[Math.floor(within / TimelineView.COLUMN)];
    const when = timeText(this.#timeAt(within), this.#timeline.wall, this.#lengthOf(1));
    const rate = column ? `: ${perSecond(column.samples / this.#lengthOf(TimelineView.COLUMN))}` : '';
    setText(byId('moment'), when + rate + (column?.gaps ? `, gaps: ${count(column.gaps)}` : ''));
    if (!this.#drag) return;
    this.#drag.to = within;
    this.#draw();
  }

  /** @param {boolean} chooses */
  #release(chooses) {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag || !chooses || !this.#timeline || Math.abs(drag.to - drag.from) < TimelineView.COLUMN) return this.#draw();
    const unit = roundLength(this.#lengthOf(0.5));
    const [one, other] = [drag.from, drag.to].map((x) => Math.round(this.#timeAt(x) / unit) * unit);
    this.#comparing = false;
    const span = /** @type {Span} */ ([Math.min(one, other), Math.max(one, other)]);
    return this.#address.change({ [drag.key]: spanText(span, this.#timeline.wall, unit) });
  }

  /** @param {Timeline} timeline */
  #fillColumns({ steps, bars }) {
    const length = Math.ceil(this.#canvas.clientWidth / TimelineView.COLUMN);
    this.#columns = Array.from({ length }, () => ({ samples: 0, gaps: 0, summarised: false }));
    for (const list of [steps, bars]) {
      for (const [from, to, samples, gaps] of list) {
        const left = this.#xOf(from) / TimelineView.COLUMN;
        const right = Math.max(this.#xOf(to) / TimelineView.COLUMN, left + 1e-6);
        for (let index = Math.max(Math.floor(left), 0); index < Math.min(right, length); ++index) {
          const part = (Math.min(right, index + 1) - Math.max(left, index)) / (right - left);
          this.#columns[index].samples += samples * part;
          this.#columns[index].summarised = list === steps;
        }
        const middle = this.#columns[Math.min(Math.floor((left + right) / 2), length - 1)];
        if (middle && left <= length) middle.gaps += gaps;
      }
    }
  }

  #draw() {
    const { COLUMN, TOP, AXIS } = TimelineView;
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const pen = penFor(this.#canvas);
    const timeline = this.#timeline;
    this.#drawTriggers();
    if (!timeline || width === 0) return;
    const floor = height - AXIS;

    // What is left of this is the time in which nothing was captured.
    pen.fillStyle = colour('line');
    pen.fillRect(0, TOP, width, floor - TOP);
    for (const [from, to] of [...timeline.steps, ...timeline.sampled])
      pen.clearRect(Math.floor(this.#xOf(from)), TOP, Math.ceil(this.#xOf(to) - this.#xOf(from)) + 1, floor - TOP);

    this.#fillColumns(timeline);
    const most = Math.max(...this.#columns.map(({ samples }) => samples));
    const [summaryInk, sampleInk, gapInk] = ['summary', 'plot', 'gap'].map(colour);
    this.#columns.forEach(({ samples, gaps, summarised }, index) => {
      const tall = samples && Math.max(((floor - TOP) * samples) / most, 1);
      pen.fillStyle = summarised ? summaryInk : sampleInk;
      pen.fillRect(index * COLUMN, floor - tall, COLUMN, tall);
      pen.fillStyle = gapInk;
      if (gaps) pen.fillRect(index * COLUMN, TOP - 7, COLUMN, 6);
    });
    setText(byId('peak'), `Up to ${perSecond(most / this.#lengthOf(COLUMN))}`);
    byId('key-summaries').hidden = timeline.steps.length === 0;
    const [from, to] = this.#extent.map((time) => timeText(time, timeline.wall, this.#lengthOf(1)));
    const gaps = this.#columns.reduce((sum, column) => sum + column.gaps, 0);
    this.#canvas.ariaLabel = `Timeline from ${from} to ${to}. Gaps: ${count(gaps)}.`;
    this.#drawAxis(pen, timeline.wall);
    this.#drawChosen(pen);
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {boolean} wall
   */
  #drawAxis(pen, wall) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const unit = roundLength(this.#lengthOf(110));
    const zone = wall ? zoneAt(this.#extent[0]) : 0;
    const first = Math.ceil((this.#extent[0] + zone) / unit) * unit - zone;
    pen.fillStyle = colour('faint');
    for (let tick = 0; tick * 110 < width; ++tick) {
      const x = this.#xOf(first + tick * unit);
      const text = timeText(first + tick * unit, wall, unit);
      const clock = text.slice(11).replace(/Z|[+-].*/, '').slice(0, unit >= 60 ? 5 : undefined);
      const label = !wall ? `${text} s` : clock === '00:00' ? text.slice(0, 10) : clock;
      pen.fillRect(x, height - TimelineView.AXIS, 1, 6);
      if (x + pen.measureText(label).width + 3 < width) pen.fillText(label, x + 3, height - 3);
    }
  }

  /** @param {CanvasRenderingContext2D} pen */
  #drawChosen(pen) {
    const height = this.#canvas.clientHeight - TimelineView.AXIS;
    for (const key of /** @type {const} */ (['baseline', 'time'])) {
      const dragged = this.#drag?.key === key && this.#drag.from !== this.#drag.to ? this.#drag : null;
      const ends = dragged ? [dragged.from, dragged.to] : this.#chosen[key]?.map((time) => this.#xOf(time));
      if (!ends) continue;
      pen.fillStyle = colour(key);
      for (const x of ends) pen.fillRect(x - 1, 0, 2, height);
      pen.globalAlpha = 0.3;
      pen.fillRect(ends[0], 0, ends[1] - ends[0], height);
      pen.globalAlpha = 1;
    }
  }

  // Buttons, so that the keyboard reaches them. Those that would cover another are left out until zoomed in on.
  #drawTriggers() {
    const { triggers, wall } = this.#timeline ?? { triggers: [], wall: false };
    const places = new Map(triggers.map((trigger) => [Math.round(this.#xOf(trigger[0]) / 8), trigger]));
    const shown = [...places].filter(([place]) => place >= 0 && place <= Math.round(this.#canvas.clientWidth / 8));
    redraw(byId('triggers'), shown, () =>
      shown.map(([, [start, from, to, text]]) => {
        const time = spanText([from - 1e-6, to + 1e-6], wall, 1e-6);
        const mark = button('\u25bc', () => this.#address.change({ time }));
        mark.title = mark.ariaLabel = `${text}, at ${timeText(start, wall, 1e-6)}`;
        mark.style.left = `${this.#xOf(start)}px`;
        return mark;
      }));
  }
}
