// Zooms and searches the flame graph that flame_svg.cpp draws. Names are only ever read and set as text.
// @ts-check
'use strict';

/**
 * `left` and `width` are in percent of the whole graph.
 * @typedef {{element: SVGElement, name: string, left: number, width: number, y: number}} Frame
 */

/** @type {(element: Element, attribute: string) => number} */
const numberIn = (element, attribute) => parseFloat(element.getAttribute(attribute) ?? '0');

/** @type {(id: string, text: string) => void} */
const show = (id, text) => document.getElementById(id)?.replaceChildren(text);

/** @type {Frame[]} Each comes before those that it calls. */
const all = Array.from(document.querySelectorAll('svg.frame'), (element) => ({
  element: /** @type {SVGElement} */ (element),
  name: (element.querySelector('text')?.textContent ?? '').toLowerCase(),
  left: numberIn(element, 'x'),
  width: numberIn(element, 'width'),
  y: numberIn(element, 'y'),
}));
const search = /** @type {HTMLInputElement} */ (document.getElementById('search'));
let zoomed = all[0];

/** @type {(outer: Frame, inner: Frame) => boolean} */
const holds = (outer, inner) => {
  const middle = inner.left + inner.width / 2;
  return inner.y <= outer.y && outer.left < middle && middle < outer.left + outer.width;
};

/** @type {() => void} */
const mark = () => {
  const wanted = search.value.toLowerCase();
  let share = 0;
  /** @type {Frame | undefined} */
  let counted;
  for (const frame of all) {
    const found = wanted !== '' && frame.name.includes(wanted);
    frame.element.classList.toggle('found', found);
    if (!found || !holds(zoomed, frame) || (counted && holds(counted, frame))) continue;
    share += frame.width / zoomed.width;
    counted = frame;
  }
  show('matched', wanted === '' ? '' : `${(100 * share).toFixed(1)}% of what is in view matches`);
};

/** @type {(target: Frame) => void} */
const zoomTo = (target) => {
  zoomed = target;
  for (const frame of all) {
    const inside = holds(target, frame);
    const above = !inside && holds(frame, target);
    frame.element.style.display = inside || above ? '' : 'none';
    frame.element.classList.toggle('above', above);
    frame.element.setAttribute('x', `${inside ? (100 * (frame.left - target.left)) / target.width : 0}%`);
    frame.element.setAttribute('width', `${inside ? (100 * frame.width) / target.width : 100}%`);
  }
  mark();
};

for (const frame of all) {
  const describe = () => show('details', frame.element.querySelector('title')?.textContent ?? '');
  frame.element.addEventListener('pointerenter', describe);
  frame.element.addEventListener('focus', describe);
  frame.element.addEventListener('click', () => zoomTo(frame));
  frame.element.addEventListener('keydown', (event) => {
    if (event.key === 'Enter') zoomTo(frame);
  });
}
search.addEventListener('input', mark);
document.addEventListener('keydown', (event) => {
  if (event.key === 'Escape' && zoomed) zoomTo(all[0]);
});
