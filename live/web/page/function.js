// One function: its callers and callees, its code, and for ETM its calls.
'use strict';

class FunctionPanel {
  #address;
  /** @type {Inquiry<Profile>} */
  #stacks;
  /** @type {Inquiry<Results>} */
  #code;
  /** @type {Inquiry<Results>} */
  #calls;

  /**
   * @param {Address} address
   * @param {Server} server
   * @param {() => void} onChange
   */
  constructor(address, server, onChange) {
    this.#address = address;
    this.#stacks = new Inquiry(server, onChange);
    this.#code = new Inquiry(server, onChange);
    this.#calls = new Inquiry(server, onChange);
    byId('close').addEventListener('click', () => address.change({ function: '', binary: '' }));
  }

  /**
   * @param {string} name
   * @param {string} binary
   */
  open(name, binary) {
    this.#address.change({ function: name, binary });
    byId('function-name').focus();
    byId('function').scrollIntoView({ block: 'nearest' });
  }

  /**
   * @param {EventProfile | undefined} event
   * @param {Question | null} range What is in view, if there are stored samples to ask about.
   * @param {boolean} lacksStacks The stored samples may have stacks where `event` has none.
   */
  show(event, range, lacksStacks) {
    const { function: name, binary } = this.#address.view;
    const about = name && range ? { ...range, function: name, binary } : null;
    this.#stacks.want(about && lacksStacks ? { ...range, what: 'profile' } : null);
    this.#code.want(about && { ...about, what: 'annotate' });
    this.#calls.want(about && event?.kind === 'etm' ? { ...about, what: 'calls' } : null);
    byId('function').hidden = !name;
    if (!name) return;

    redraw(byId('function-name'), name, () => [nameElement(name)]);
    const links = event?.links ?? this.#stacks.answer?.events.find((each) => each.name === event?.name)?.links;
    const none = 'There are no call stacks. Record samples with `perf record -g`, or watch ETM with --itrace=g.';
    const place = links?.functions.findIndex((each) => each[0] === name && each[1] === binary) ?? -1;
    const total = links?.functions[place]?.[2];
    const inclusive = links && total ? `: ${percent(total, links.total)} of the ${links.unit} with its callees` : '';
    setText(byId('function-total'), `in ${binary}${inclusive}${links?.cut ? '. The rarest calls are left out.' : ''}`);
    this.#drawLinks(byId('callers'), links, place, 1, this.#stacks.status || none);
    this.#drawLinks(byId('callees'), links, place, 0, '');

    byId('calls-part').hidden = !this.#calls.question;
    drawResults(byId('calls'), this.#calls, callTables);
    byId('code-part').hidden = !about;
    drawResults(byId('code'), this.#code, (results) => codeListing(results, event?.name ?? ''));
  }

  /**
   * @param {HTMLElement} list
   * @param {Links | null | undefined} links
   * @param {number} place The function's, among those of `links`.
   * @param {0 | 1} end Which end of a pair it must be.
   * @param {string} otherwise Shown without links.
   */
  #drawLinks(list, links, place, end, otherwise) {
    const pairs = links?.pairs.filter((pair) => pair[end] === place) ?? [];
    const others = pairs.map((pair) => links?.functions[pair[1 - end]].slice(0, 2).map(String) ?? []);
    const empty = links ? 'None in this view.' : otherwise;
    redraw(list, [others, empty], () => {
      const items = others.map(([name, binary]) => {
        const link = button('', () => this.open(name, binary));
        link.append(element('span', '', 'figure'), nameElement(name));
        return link;
      });
      return items.length > 0 ? items : [element('p', empty)];
    });
    pairs.forEach(([, , weight], index) => {
      const link = /** @type {HTMLElement} */ (list.children[index]);
      const part = percent(weight, links?.functions[place][2] ?? 0);
      setText(link.children[0], part);
      link.title = `${count(weight)} ${links?.unit}`;
      link.style.setProperty('--share', part);
    });
  }
}
