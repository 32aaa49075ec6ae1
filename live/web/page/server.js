// Asks tracepipe, or in a saved page looks its answers up.
'use strict';

/** @type {(milliseconds: number) => Promise<void>} */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @type {(error: unknown) => string} */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));

class Server {
  /** Whether what it answers from is still being written. */
  grows = false;
  /** @type {Saved | null} */
  saved = JSON.parse(byId('saved').textContent || 'null');
  locked = false;
  /** Why it can no longer be asked, if that is so. */
  gone = this.saved ? 'This file does not hold that. `tracepipe view` on the recording can answer it.' : '';
  /** @type {string[]} To be tried in turn. */
  #tokens = this.saved ? [] : JSON.parse(sessionStorage.getItem('tokens') ?? '[]');
  /** @type {(() => void)[]} */
  #waiting = [];
  #onLock;

  /** @param {() => void} onLock */
  constructor(onLock) {
    this.#onLock = onLock;
    byId('login').addEventListener('submit', (event) => {
      event.preventDefault();
      this.unlock([inputById('token').value]);
      inputById('token').value = '';
    });
  }

  /** @param {string[]} tokens They are kept for this tab only. */
  unlock(tokens) {
    if (this.saved) return;
    this.#tokens = tokens.map((token) => token.trim().replace(/[^!-~]/g, '?'));
    sessionStorage.setItem('tokens', JSON.stringify(this.#tokens));
    this.#setLocked(false);
    for (const resume of this.#waiting.splice(0)) resume();
  }

  /**
   * Waits for a token if it needs one. Throws an Error that says why for anything but success.
   * @param {string} route
   * @param {Question} question
   * @param {AbortSignal} [signal]
   * @returns {Promise<Response>}
   */
  async get(route, question, signal) {
    if (this.gone) throw new Error(this.gone);
    const [token] = this.#tokens;
    const response = await fetch(`internal/${route}?${encodeFields(question)}`, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal,
    }).catch(() => Promise.reject(new Error('tracepipe does not answer.')));
    if (response.ok) return response;
    if (response.status !== 401) throw new Error((await response.text()).trim());
    if (token === this.#tokens[0] && this.#tokens.length < 2) {
      byId('refused').hidden = !token;
      this.#setLocked(true);
      await new Promise((resolve) => this.#waiting.push(() => resolve(null)));
    } else if (token === this.#tokens[0]) {
      this.#tokens.shift();
    }
    return this.get(route, question, signal);
  }

  /**
   * @param {Question} question
   * @param {AbortSignal} signal
   * @returns {Promise<Reply<unknown>>}
   */
  async ask(question, signal) {
    const known = this.saved?.answers.find(([asked]) => encodeFields(asked) === encodeFields(question));
    return known ? known[1] : (await this.get('query', question, signal)).json();
  }

  /** @param {boolean} locked */
  #setLocked(locked) {
    this.locked = locked;
    byId('login').hidden = !locked;
    if (locked) byId('token').focus();
    this.#onLock();
  }
}

/**
 * One part of the page's current question, and the answer to it. A new question abandons the old.
 * @template Answer
 */
class Inquiry {
  /** @type {Inquiry<unknown>[]} */
  static all = [];
  /** @type {Question | null} */
  question = null;
  /** @type {Reply<Answer> | null} While it is busy, that to the question before. */
  reply = null;
  error = '';
  busy = false;
  #server;
  #onChange;
  #request = new AbortController();

  /**
   * @param {Server} server
   * @param {() => void} onChange
   */
  constructor(server, onChange) {
    this.#server = server;
    this.#onChange = onChange;
    Inquiry.all.push(this);
  }

  /** @returns {Answer | undefined} Nothing while it is busy. */
  get answer() {
    return this.busy ? undefined : this.reply?.answer;
  }

  /** What to show in place of the answer. */
  get status() {
    return this.busy ? 'Working\u2026' : this.error;
  }

  /**
   * @param {Question | null} question
   * @param {(signal: AbortSignal) => Promise<void>} [update] Keeps the answer fresh. It is called again and again.
   */
  want(question, update) {
    if (encodeFields(question ?? {}) === encodeFields(this.question ?? {})) return;
    this.#request.abort();
    this.#request = new AbortController();
    Object.assign(this, { question, error: '', busy: question !== null }, question ? {} : { reply: null });
    if (question) this.#follow(this.#request.signal, update);
  }

  /** @param {AbortSignal} signal */
  async askAgain(signal) {
    this.take(/** @type {Reply<Answer>} */ (await this.#server.ask(this.question ?? {}, signal)), signal);
  }

  /**
   * @param {Reply<Answer>} reply
   * @param {AbortSignal} signal That of the question that it answers.
   */
  take(reply, signal) {
    if (!signal.aborted) this.reply = reply;
  }

  /**
   * @param {AbortSignal} signal
   * @param {(signal: AbortSignal) => Promise<void>} [update]
   */
  async #follow(signal, update) {
    const ask = () => this.askAgain(signal);
    // A question can fail only because its samples have not been stored yet.
    for (let took = await this.#attempt(signal, ask); update || (this.error && this.#server.grows); ) {
      // The machine that answers may be busy capturing, so most of the time is left to that.
      await sleep(Math.max(2000, 5 * took));
      if (signal.aborted || this.#server.gone) return;
      if (!document.hidden) took = await this.#attempt(signal, update ? () => update(signal) : ask);
    }
  }

  /**
   * @param {AbortSignal} signal
   * @param {() => Promise<void>} work
   * @returns {Promise<number>} The milliseconds that it took.
   */
  async #attempt(signal, work) {
    const start = performance.now();
    const error = await work().then(() => '', messageOf);
    if (signal.aborted) return 0;
    if (error && this.busy) this.reply = null;
    this.error = this.reply ? '' : error;
    this.busy = false;
    this.#onChange();
    return performance.now() - start;
  }
}
