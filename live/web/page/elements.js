// Small helpers for the document. Names come from the trace, and only ever enter it as text.
'use strict';

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => HTMLInputElement} */
const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @type {(id: string) => HTMLSelectElement} */
const selectById = (id) => /** @type {HTMLSelectElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, text = '', className = '') {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

/** @type {(text: string, act: () => void, className?: string) => HTMLButtonElement} */
function button(text, act, className = '') {
  const made = element('button', text, className);
  made.addEventListener('click', act);
  return made;
}

/**
 * Leaves the same text alone, and with it a selection.
 * @type {(target: Element, text: string) => void}
 */
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Makes new children only if `source` differs from last time, so that focus and an open list last.
 * @type {(parent: Element, source: unknown, make: () => Node[]) => void}
 */
function redraw(parent, source, make) {
  const text = JSON.stringify(source);
  if (drawnFrom.get(parent) !== text) parent.replaceChildren(...make());
  drawnFrom.set(parent, text);
}

/**
 * Gives `parent` these children. One that has the selection or the focus is not moved, as it would lose
 * them; the others are placed around it.
 * @type {(parent: Element, wanted: Element[]) => void}
 */
function arrange(parent, wanted) {
  const children = [...parent.children];
  if (children.length === wanted.length && children.every((child, index) => child === wanted[index])) return;
  const selection = getSelection();
  const selected = selection?.isCollapsed ? [] : children.filter((child) => selection?.containsNode(child, true));
  const fixed = selected[0] ?? children.find((child) => child.contains(document.activeElement));
  const place = fixed ? wanted.indexOf(fixed) : -1;
  if (place < 0) return parent.replaceChildren(...wanted);
  for (const child of children) if (child !== fixed) child.remove();
  fixed.before(...wanted.slice(0, place));
  fixed.after(...wanted.slice(place + 1));
}

/**
 * The chosen value is always among the choices, and stays chosen.
 * @type {(select: HTMLSelectElement, choices: [value: string, label: string][], chosen: string) => void}
 */
function offer(select, choices, chosen) {
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
  redraw(select, all, () => all.map(([value, label]) => new Option(label, value)));
  if (select.value !== chosen) select.value = chosen;
}

/**
 * A function's name, of which the scope is cut first where there is too little room.
 * @type {(name: string) => HTMLElement}
 */
function nameElement(name) {
  const [scope, method, rest] = splitName(name);
  const made = element('span', '', 'symbol');
  made.title = name;
  if (scope) made.appendChild(element('span', scope)).style.maxWidth = `calc(100% - ${method.length + 2}ch)`;
  made.append(method + rest);
  return made;
}

/**
 * Sizes a canvas to its place, and returns a pen that draws in CSS pixels.
 * @type {(canvas: HTMLCanvasElement) => CanvasRenderingContext2D}
 */
function penFor(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '11px system-ui, sans-serif';
  return pen;
}

/** @type {(canvas: HTMLCanvasElement, draw: () => void) => void} */
function whenLookChanges(canvas, draw) {
  new ResizeObserver(draw).observe(canvas);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', draw);
}

/** @type {(name: string) => string} */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @type {(search: string, name: string, binary: string) => boolean} */
const matches = (search, name, binary) =>
  name.toLowerCase().includes(search) || binary.toLowerCase().includes(search);
