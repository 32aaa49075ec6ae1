// The table of functions.
'use strict';

class FunctionTable {
  static PAGE = 100;
  #table = /** @type {HTMLTableElement} */ (byId('functions'));
  /** @type {Functions | undefined} */
  #functions;
  #drawn = '';
  #most = FunctionTable.PAGE;
  /** @type {Map<string, HTMLTableRowElement>} They outlast updates, and so do a selection and the focus. */
  #rows = new Map();
  #address;
  #open;

  /**
   * @param {Address} address
   * @param {(name: string, binary: string) => void} open
   */
  constructor(address, open) {
    this.#address = address;
    this.#open = open;
    byId('more').addEventListener('click', () => {
      this.#most *= 4;
      this.show(this.#functions);
    });
  }

  /** @param {Functions | undefined} functions */
  show(functions) {
    const { search, sort, order } = this.#address.view;
    const look = JSON.stringify([search, sort, order, this.#most]);
    if (functions === this.#functions && look === this.#drawn) return;
    this.#functions = functions;
    this.#drawn = look;
    const { rows, columns, functions: all, unsure } = functions ?? { rows: [], columns: [], functions: 0, unsure: '' };
    const titles = ['Function', 'Binary', ...columns.map(({ title }) => title)];
    const by = titles.includes(sort) ? titles.indexOf(sort) : 2;
    const reversed = order === 'reversed';
    this.#drawHeadings(titles, by, reversed);

    const found = rows.filter(([name, binary]) => matches(search.trim().toLowerCase(), name, binary));
    const shown = found.sort(FunctionTable.#orderBy(by, reversed)).slice(0, this.#most);
    const largest = Math.max(0, ...rows.map((row) => row[2][0][0] ?? 0));
    const known = this.#rows;
    this.#rows = new Map();
    for (const row of shown) {
      let key = `${titles}\t${row[0]}\t${row[1]}`;
      while (this.#rows.has(key)) key += '\t'; // Static functions can share a name.
      this.#rows.set(key, FunctionTable.#filled(known.get(key) ?? this.#newRow(row), row[2], largest));
    }
    arrange(this.#table.tBodies[0], [...this.#rows.values()]);

    byId('more').hidden = shown.length === found.length;
    const partial = rows.length < all ? `; sorting and search cover the hottest ${count(rows.length)}` : '';
    const marks = shown.some((row) => row[2].some((figure) => figure[2])) ? `. A figure with ~ ${unsure}.` : '';
    setText(byId('listed'), `${count(shown.length)} of ${count(all)}${partial}${marks}`);
  }

  /**
   * In either direction, figures that are unsure come after the others, and rows without one last.
   * @type {(column: number, reversed: boolean) => (a: FunctionRow, b: FunctionRow) => number}
   */
  static #orderBy = (column, reversed) => (a, b) => {
    const sign = reversed ? -1 : 1;
    if (column === 0 || column === 1) return sign * a[column].localeCompare(b[column]);
    const [one, other] = [a[2][column - 2], b[2][column - 2]];
    const [oneRank, otherRank] = [one, other].map(([value, , unsure]) => (value === null ? 2 : unsure ?? 0));
    return oneRank - otherRank || sign * ((other[0] ?? 0) - (one[0] ?? 0));
  };

  /**
   * @param {string[]} titles
   * @param {number} by
   * @param {boolean} reversed
   */
  #drawHeadings(titles, by, reversed) {
    const row = this.#table.rows[0];
    redraw(row, titles, () =>
      titles.map((title, index) => {
        const cell = element('th', '', ['name', 'binary'][index]);
        const sortBy = () => {
          const again = cell.ariaSort !== 'none' && this.#address.view.order === '';
          this.#address.change({ sort: title, order: again ? 'reversed' : '' });
        };
        cell.appendChild(button(title, sortBy)).title = this.#functions?.columns[index - 2]?.help ?? '';
        return cell;
      }));
    titles.forEach((_, index) => {
      row.cells[index].ariaSort = index !== by ? 'none' : index < 2 === reversed ? 'descending' : 'ascending';
    });
  }

  /** @param {FunctionRow} row */
  #newRow([name, binary, figures]) {
    const made = element('tr');
    const first = made.appendChild(element('td', '', 'name'));
    const opener = first.appendChild(button('', () => this.#open(name, binary), 'opener'));
    opener.title = opener.ariaLabel = `Open ${name}`;
    opener.disabled = name === '[unknown]';
    first.append(nameElement(name));
    made.appendChild(element('td', binary, 'binary')).title = binary;
    made.append(...figures.map(() => element('td')));
    return made;
  }

  /**
   * @param {HTMLTableRowElement} row
   * @param {Figure[]} figures
   * @param {number} largest Of the first column, which the bars go by.
   */
  static #filled(row, figures, largest) {
    row.style.setProperty('--share', percent(figures[0][0] ?? 0, largest));
    figures.forEach(([, text, unsure], index) => {
      setText(row.cells[index + 2], unsure ? `~ ${text}` : text);
      row.cells[index + 2].className = unsure ? 'unsure' : '';
    });
    return row;
  }
}
