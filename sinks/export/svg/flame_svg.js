// Zooms and searches the flame graph that flame_svg.cpp draws. Names are only ever read and set as text.
'use strict';

/**
 * `left` and `width` are in percent of the whole graph.
 * @typedef {{element: SVGElement, label: Element, name: string, left: number, width: number, y: number}} Frame
 */

const LETTER_WIDTH = 7.3;

/** @type {(element: Element, attribute: string) => number} */
const numberIn = (element, attribute) => parseFloat(element.getAttribute(attribute) ?? '0');

/** @type {(id: string, text: string) => void} */
const show = (id, text) => document.getElementById(id)?.replaceChildren(text);

/** @type {Frame[]} Each comes before those that it calls, which stand on top of it. */
const all = Array.from(document.querySelectorAll('svg.frame > text'), (label) => {
  const element = /** @type {SVGElement} */ (label.parentNode);
  const [left, width, y] = ['x', 'width', 'y'].map((attribute) => numberIn(element, attribute));
  return { element, label, name: label.textContent ?? '', left, width, y };
});
const search = /** @type {HTMLInputElement} */ (document.getElementById('search'));
let zoomed = all[0];
let reachable = all[0]; // The one that Tab stops at.

/** @type {(outer: Frame, inner: Frame) => boolean} */
const holds = (outer, inner) => {
  const middle = inner.left + inner.width / 2;
  return inner.y <= outer.y && outer.left < middle && middle < outer.left + outer.width;
};

/** @type {() => void} */
const mark = () => {
  const wanted = search.value.trim().toLowerCase();
  let share = 0;
  /** @type {Frame | undefined} */
  let counted;
  for (const frame of all) {
    const found = wanted !== '' && frame !== all[0] && frame.name.toLowerCase().includes(wanted);
    frame.element.classList.toggle('found', found);
    if (!found || !holds(zoomed, frame) || (counted && holds(counted, frame))) continue;
    share += frame.width / zoomed.width;
    counted = frame;
  }
  const hint = 'Click or Enter zooms in, Esc zooms out, and the arrow keys move.';
  show('matched', wanted === '' ? hint : `${(100 * share).toFixed(1)}% of what is in view matches`);
};

/** @type {(target: Frame) => void} */
const zoomTo = (target) => {
  zoomed = target;
  const letters = innerWidth / LETTER_WIDTH;
  for (const frame of all) {
    const inside = holds(target, frame);
    const above = !inside && holds(frame, target);
    frame.element.style.display = inside || above ? '' : 'none';
    if (!inside && !above) continue;
    const share = inside ? frame.width / target.width : 1;
    frame.element.classList.toggle('above', above);
    frame.element.setAttribute('x', `${inside ? (100 * (frame.left - target.left)) / target.width : 0}%`);
    frame.element.setAttribute('width', `${100 * share}%`);
    frame.label.textContent = share * letters < 3 ? '' : fitName(frame.name, share * letters);
  }
  mark();
};

/** @type {(from: Frame, key: string) => Frame | undefined} */
const neighbour = (from, key) => {
  const shown = all.filter((frame) => frame.element.style.display === '');
  const [before, after] = [shown.slice(0, shown.indexOf(from)).reverse(), shown.slice(shown.indexOf(from) + 1)];
  if (key === 'ArrowLeft') return before.find((frame) => frame.y === from.y);
  if (key === 'ArrowRight') return after.find((frame) => frame.y === from.y);
  if (key === 'ArrowDown') return before.find((frame) => frame.y > from.y);
  return key === 'ArrowUp' && after[0]?.y < from.y ? after[0] : undefined;
};

for (const frame of all) {
  const describe = () => show('details', frame.element.querySelector('title')?.textContent ?? '');
  frame.element.tabIndex = frame === reachable ? 0 : -1;
  frame.element.addEventListener('pointerenter', describe);
  frame.element.addEventListener('click', () => zoomTo(frame));
  frame.element.addEventListener('focus', () => {
    reachable.element.tabIndex = -1;
    frame.element.tabIndex = 0;
    reachable = frame;
    describe();
  });
  frame.element.addEventListener('keydown', (event) => {
    if (event.key === 'Enter') zoomTo(frame);
    if (!event.key.startsWith('Arrow')) return;
    event.preventDefault();
    neighbour(frame, event.key)?.element.focus();
  });
}
search.addEventListener('input', mark);
addEventListener('resize', () => zoomTo(zoomed));
addEventListener('keydown', (event) => {
  if (event.key === 'Escape') zoomTo(all[0]);
});
zoomTo(zoomed);
