// Keeps the telling part of a long C++ or Rust name in view. The page and the SVG files both use it.
'use strict';

/**
 * "a::b<c::d>::f<e>(g)" gives "a::b<c::d>::", "f" and "<e>(g)".
 * @param {string} name
 * @returns {[scope: string, method: string, rest: string]}
 */
function splitName(name) {
  let start = 0;
  for (let at = 0, depth = 0; at < name.length; ++at) {
    if (at === start && /^operator\W/.test(name.slice(at, at + 9))) break;
    if ('<({['.includes(name[at])) ++depth;
    if ('>)}]'.includes(name[at])) depth = Math.max(depth - 1, 0);
    if (depth === 0 && name.startsWith('::', at) && !/^::h[0-9a-f]{16}$/.test(name.slice(at))) start = at + 2;
  }
  const method = /^operator\W[^(]*|^.?[^<(:]*/.exec(name.slice(start))?.[0] ?? '';
  return [name.slice(0, start), method, name.slice(start + method.length)];
}

/**
 * The name without as much of its start as it takes for the method to lie within the first `letters`.
 * @param {string} name
 * @param {number} letters
 * @returns {string}
 */
function fitName(name, letters) {
  if (name.length <= letters) return name;
  const [scope, method, rest] = splitName(name);
  const room = Math.floor(letters) - method.length - 2;
  if (scope.length <= room) return name;
  return (room > 3 ? `\u2026${scope.slice(1 - room)}` : '') + method + rest;
}
