// What is in view, as a file.
'use strict';

/** @type {(name: string, contents: Blob) => void} */
function saveFile(name, contents) {
  const link = Object.assign(element('a'), { href: URL.createObjectURL(contents), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

/**
 * The page itself, with the answers that it now shows.
 * @type {(untouched: Node, view: View, state: State) => Blob}
 */
function savedPage(untouched, view, state) {
  /** @type {Saved} */
  const saved = { view: encodeFields(view), state, answers: [] };
  for (const { question, reply, busy } of Inquiry.all) {
    if (question && reply && !busy) saved.answers.push([question, reply]);
  }
  const page = /** @type {HTMLElement} */ (untouched.cloneNode(true));
  // With no '<' in it, no name can end the element that holds the JSON.
  page.querySelector('#saved')?.replaceChildren(JSON.stringify(saved).replaceAll('<', '\\u003c'));
  return new Blob([`<!DOCTYPE html>\n${page.outerHTML}`], { type: 'text/html' });
}
