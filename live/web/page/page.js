// Puts the parts together. Whatever changes, the whole page is drawn again from the address and the answers.
'use strict';

class Page {
  #untouched = document.documentElement.cloneNode(true);
  #redraw = () => this.#draw();
  #server = new Server(this.#redraw);
  #address = new Address(this.#redraw, (tokens) => this.#server.unlock(tokens));
  #follower = new CaptureFollower(this.#server, this.#redraw);
  /** @type {Inquiry<Profile>} */
  #profile = new Inquiry(this.#server, this.#redraw);
  /** @type {Inquiry<Survey>} */
  #survey = new Inquiry(this.#server, this.#redraw);
  /** @type {Inquiry<Survey>} */
  #choices = new Inquiry(this.#server, this.#redraw);
  /** @type {Inquiry<Results>} */
  #sharing = new Inquiry(this.#server, this.#redraw);
  #plots = makePlots();
  #timeline = new TimelineView(this.#address, this.#server.saved !== null);
  #panel = new FunctionPanel(this.#address, this.#server, this.#redraw);
  #flame = new FlameGraph(this.#address, (name, binary) => this.#panel.open(name, binary));
  #table = new FunctionTable(this.#address, (name, binary) => this.#panel.open(name, binary));
  /** @type {Capture | null} What a pause holds. */
  #held = null;
  /** @type {Set<string>} All events so far, so that a quiet one stays in the list. */
  #events = new Set();
  #downloadError = '';

  start() {
    const address = this.#address;
    listenToNarrowing(address);
    byId('search').addEventListener('input', () => address.change({ search: inputById('search').value }, false));
    byId('event').addEventListener('change', () => address.change({ event: selectById('event').value }));
    byId('scope').addEventListener('change', () => {
      this.#held = null;
      address.change({ scope: selectById('scope').value });
    });
    byId('pause').addEventListener('click', () => {
      this.#held = this.#held ? null : this.#capture;
      this.#draw();
    });
    byId('find-sharing').addEventListener('click', () => address.change({ sharing: address.view.sharing ? '' : 'shown' }));
    byId('get-svg').addEventListener('click', () => this.#download('svg', 'tracepipe.svg'));
    byId('get-pprof').addEventListener('click', () => this.#download('pprof', 'tracepipe.pb.gz'));
    byId('get-html').addEventListener('click', () => {
      const state = { archive: this.#follower.state?.archive ?? null, capture: this.#capture };
      saveFile('tracepipe.html', savedPage(this.#untouched, address.view, state));
    });
    addEventListener('resize', () => byId('facts').style.removeProperty('min-height'));
    document.body.classList.toggle('saved', this.#server.saved !== null);
    address.open(location.hash.slice(1) || (this.#server.saved?.view ?? ''));
    this.#follower.follow();
  }

  get #capture() {
    return this.#held ?? this.#follower.state?.capture ?? null;
  }

  /** Whether the capture's own counts are shown, and not the answer to a query. */
  get #isLive() {
    const { time, baseline } = this.#address.view;
    return this.#capture !== null && !time && !baseline && !encodeFields(this.#address.narrowing);
  }

  /** @returns {Question} The stored samples that are in view. */
  get #range() {
    const { time, scope } = this.#address.view;
    const recent = this.#capture?.ended === false && scope !== 'whole';
    return { ...this.#address.narrowing, time: time || (recent ? 'last:5s' : '') };
  }

  get #eventName() {
    return this.#address.view.event || ([...this.#events][0] ?? '');
  }

  #ask() {
    const { view, narrowing } = this.#address;
    const archive = this.#follower.state?.archive;
    this.#server.grows = archive?.grows ?? false;
    const range = this.#range;
    const follows = this.#capture && !view.time && view.scope !== 'whole';
    this.#profile.want(
      this.#isLive || !archive ? null : { ...range, what: 'profile', baseline: view.baseline },
      follows ? async (signal) => (this.#held ? undefined : this.#profile.askAgain(signal)) : undefined,
    );
    this.#survey.want(
      archive ? { ...narrowing, what: 'survey', time: view.window } : null,
      archive?.grows && !view.window ? surveyUpdater(this.#server, this.#survey) : undefined,
    );
    // The lists offer what ran in the range, however it is narrowed.
    const choices = { what: 'survey', time: view.time || view.window };
    const same = encodeFields(choices) === encodeFields(this.#survey.question ?? {});
    this.#choices.want(archive && !same ? choices : null);
    this.#sharing.want(archive && view.sharing ? { ...range, what: 'c2c' } : null);
  }

  #draw() {
    const { view } = this.#address;
    const { state } = this.#follower;
    this.#follower.setScope(view.scope);
    byId('main').hidden = !state || this.#server.locked;
    if (state) {
      this.#ask();
      this.#drawControls(state);
      this.#drawProfile(state);
    }
    const warnings = Inquiry.all.flatMap(({ reply, busy }) => (busy ? [] : reply?.warnings ?? []));
    this.#follower.draw(this.#held !== null, this.#downloadError ? [this.#downloadError, ...warnings] : warnings);
  }

  /** @param {State} state */
  #drawControls({ archive, capture }) {
    const { view } = this.#address;
    byId('plots').hidden = !capture;
    for (const plot of this.#plots) plot.show(this.#capture?.history ?? []);
    byId('stored').hidden = byId('narrowing').hidden = !archive;
    byId('unstored').hidden = archive !== null;
    this.#timeline.show(this.#survey, this.#profile.answer);
    drawNarrowing(view, this.#choices.reply?.answer ?? this.#survey.reply?.answer);

    if (inputById('search').value !== view.search) inputById('search').value = view.search;
    byId('scope').hidden = byId('pause').hidden = !capture || view.time !== '';
    offer(selectById('scope'), [['', 'Last seconds'], ['whole', 'Whole capture']], capture?.ended ? 'whole' : view.scope);
    selectById('scope').disabled = capture?.ended ?? true;
    setText(byId('pause'), this.#held ? 'Resume' : 'Pause');
    inputById('pause').disabled = selectById('scope').disabled && !this.#held;
    inputById('get-svg').disabled = inputById('get-pprof').disabled = this.#server.gone !== '';
  }

  /** @param {State} state */
  #drawProfile({ archive }) {
    const live = this.#isLive;
    const events = (live ? this.#capture : this.#profile.reply?.answer)?.events ?? [];
    for (const { name } of events) this.#events.add(name);
    const event = events.find(({ name }) => name === this.#eventName);
    offer(selectById('event'), [...this.#events].map((name) => [name, name]), this.#eventName);
    byId('event').hidden = selectById('event').length < 2;

    setText(byId('total'), live ? this.#describeLive(event) : this.#describeStored(event));
    byId('profile').ariaBusy = `${this.#profile.busy}`;
    this.#flame.show(event?.flame);
    this.#table.show(event?.table);
    this.#panel.show(event, archive && this.#range, !event?.links && (live || this.#address.view.baseline !== ''));

    byId('sharing-part').hidden = !archive || (event?.kind !== 'spe' && !this.#sharing.question);
    setText(byId('find-sharing'), this.#sharing.question ? 'Hide' : 'Show');
    drawResults(byId('sharing'), this.#sharing, sharingTables);
  }

  /** @param {EventProfile | undefined} event */
  #describeLive(event) {
    const { scope, ended, notices, facts } = /** @type {Capture} */ (this.#capture);
    if (event) return `${event.name}: ${event.table.total}, ${this.#held ? 'paused' : scope}`;
    if (this.#eventName) return `${this.#eventName}: no samples, ${scope}`;
    const explained = facts.some(({ label }) => label === 'filter' || label === 'undecoded');
    const reason = explained ? notices.find((notice) => /filter|undecoded/.test(notice)) : undefined;
    return reason ?? (ended ? 'No samples.' : 'Waiting for samples\u2026');
  }

  /** @param {EventProfile | undefined} event */
  #describeStored(event) {
    const { answer, status } = this.#profile;
    if (!answer) return status || 'This capture stores nothing, so it cannot show that view.';
    const { lost, notes } = answer.header;
    const total = `${this.#eventName && `${this.#eventName}: `}${event?.table.total ?? 'no samples in this view'}`;
    const before = answer.baseline ? [`Lost in the baseline: ${answer.baseline.lost}`] : [];
    return [total, `Lost: ${lost}`, ...before, ...notes].join('. ');
  }

  /**
   * @param {string} what
   * @param {string} name
   */
  async #download(what, name) {
    const { scope, baseline } = this.#address.view;
    const question = { what, event: this.#eventName };
    try {
      const response = await (this.#isLive
        ? this.#server.get('download', { ...question, scope })
        : this.#server.get('query', { ...question, ...this.#range, baseline }));
      saveFile(name, await response.blob());
      this.#downloadError = '';
    } catch (error) {
      this.#downloadError = `${name} could not be made: ${messageOf(error)}`;
    }
    this.#draw();
  }
}

new Page().start();
