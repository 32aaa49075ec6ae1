// Follows the server's state, and shows how the capture is doing.
'use strict';

class CaptureFollower {
  /** @type {State | null} */
  state = null;
  lost = false;
  #server;
  #onChange;
  #scope = '';
  #request = new AbortController();

  /**
   * @param {Server} server
   * @param {() => void} onChange
   */
  constructor(server, onChange) {
    this.#server = server;
    this.#onChange = onChange;
    this.state = server.saved?.state ?? null;
  }

  /** @param {string} scope */
  setScope(scope) {
    if (scope === this.#scope) return;
    this.#scope = scope;
    this.#request.abort('scope');
  }

  // The server holds each request until it has news, so no timer is involved that a hidden tab would slow.
  async follow() {
    for (let after = 0; !this.#server.gone && this.state?.capture !== null; ) {
      try {
        this.state = await this.#next(after);
        after = this.state.capture?.sequence ?? 0;
        this.lost = false;
      } catch {
        after = 0;
        if (this.#request.signal.reason === 'scope') continue;
        this.lost = true;
      }
      if (this.state?.capture?.ended) {
        const name = this.state.archive?.name ?? 'FILE';
        this.#server.gone = `The capture has ended. To go on, run \`tracepipe view ${name}\`.`;
      }
      this.#onChange();
      if (this.lost) await sleep(1000);
    }
  }

  /**
   * On a slow link an answer can take any time, so only silence counts as loss.
   * @param {number} after
   * @returns {Promise<State>}
   */
  async #next(after) {
    const request = (this.#request = new AbortController());
    const watch = () => setTimeout(() => this.#server.locked || request.abort('silence'), 20000);
    let watchdog = watch();
    try {
      const response = await this.#server.get('page-state', { scope: this.#scope, after: `${after}` }, request.signal);
      const progress = new TransformStream({
        transform(chunk, next) {
          clearTimeout(watchdog);
          watchdog = watch();
          next.enqueue(chunk);
        },
      });
      return await new Response(response.body?.pipeThrough(progress)).json();
    } finally {
      clearTimeout(watchdog);
    }
  }

  /**
   * @param {boolean} paused
   * @returns {[text: string, className: string]}
   */
  #condition(paused) {
    const capture = this.state?.capture;
    if (this.#server.locked) return ['Locked', ''];
    if (capture?.failed) return ['Capture failed', 'lost'];
    if (this.#server.saved) return ['Saved', ''];
    if (this.lost) return ['Connection lost', 'lost'];
    if (!capture) return [this.state ? 'Stored' : 'Connecting', ''];
    if (capture.ended) return ['Capture ended', ''];
    return paused ? ['Paused', ''] : ['Live', 'live'];
  }

  /**
   * @param {boolean} paused
   * @param {string[]} warnings Those of the page's queries.
   */
  draw(paused, warnings) {
    const capture = this.state?.capture;
    const [text, className] = this.#condition(paused);
    setText(byId('state'), text);
    byId('state').className = className;
    document.title = `tracepipe: ${text.toLowerCase()}`;
    setText(byId('source'), capture?.source ?? this.state?.archive?.name ?? '');

    const list = byId('facts');
    const facts = capture?.facts ?? [];
    list.hidden = !capture;
    redraw(list, facts.map(({ label }) => label), () =>
      facts.map(({ label }) => {
        const fact = element('div');
        fact.append(element('dt', label), element('dd'));
        return fact;
      }));
    facts.forEach(({ value, alarming }, index) => {
      list.children[index].className = alarming ? 'alarming' : '';
      setText(list.children[index].children[1], value);
    });
    // Figures come and go, and the lines that they once needed stay.
    list.style.minHeight = `${list.offsetHeight}px`;

    const lost = ['tracepipe does not answer. This is the last that it sent; trying again.'];
    const notices = this.lost ? lost : [...new Set([...(capture?.notices ?? []), ...warnings])];
    redraw(byId('notices'), notices, () => notices.map((notice) => element('p', notice)));
  }
}
