// JSON as text and by pointer (RFC 6901): what it takes to show a spec, edit it, and find a mistake in it.

/** @typedef {{kind: 'key' | 'string' | 'literal' | 'mark' | 'space', text: string, start: number}} Token */

const LINE_WIDTH = 64;

/** @type {{rawJSON?: (text: string) => object, isRawJSON?: (value: unknown) => boolean} & JSON} */
const { rawJSON, isRawJSON = () => false } = JSON;

/**
 * JSON.parse() would round a seed above 2⁵³, and a copy of its job would train another model. Where the browser can,
 * such a seed is kept as it was written.
 * @param {string} text
 */
export function parse(text) {
  if (!rawJSON || !/"seed"\s*:\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, context = { source: '' }) =>
    (key === 'seed' && typeof value === 'number' ? rawJSON(context.source) : value));
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isObject(value) {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !isRawJSON(value);
}

/** @param {string} key */
function escapeKey(key) {
  return key.replace(/~/g, '~0').replace(/\//g, '~1');
}

/**
 * Indents only what does not fit on a line.
 * @param {unknown} value
 * @returns {string}
 */
export function pretty(value, indent = '') {
  if (!isObject(value) && !Array.isArray(value)) return JSON.stringify(value);
  const inner = `${indent}  `;
  const [open, close] = Array.isArray(value) ? '[]' : '{}';
  const members = Object.entries(value)
    .map(([key, member]) => (open === '[' ? '' : `${JSON.stringify(key)}: `) + pretty(member, inner));
  const line = members.join(', ');
  const isPlainList = Array.isArray(value) && value.every(member => typeof member !== 'object');
  if (isPlainList || (indent && line.length + indent.length < LINE_WIDTH)) return open + line + close;
  return `${open}\n${inner}${members.join(`,\n${inner}`)}\n${indent}${close}`;
}

/**
 * Splits any text, valid or not, without losing a character.
 * @param {string} text
 * @returns {Token[]}
 */
export function tokenize(text) {
  const pattern = /("(?:[^"\\\n]|\\.)*"?)(?=(\s*:)?)|([{}[\],:])|(\s+)|[^\s"{}[\],:]+/g;
  return [...text.matchAll(pattern)].map(match => {
    const [whole, quoted, colon, mark, space] = match;
    const kind = colon ? 'key' : quoted ? 'string' : mark ? 'mark' : space ? 'space' : 'literal';
    return { kind, text: whole, start: match.index || 0 };
  });
}

/**
 * For each pointer into valid JSON, the token that stands for it: a member's key, or an element's first token.
 * @param {Token[]} tokens
 */
function tokensByPointer(tokens) {
  /** @type {Map<string, Token>} */
  const found = new Map();
  /** @type {{isArray: boolean, pointer: string, count: number}[]} */
  const open = [];
  let pointer = '';
  for (const token of tokens) {
    const parent = open[open.length - 1];
    if (token.kind === 'space' || token.text === ',' || token.text === ':') continue;
    if (token.text === '}' || token.text === ']') {
      open.pop();
      continue;
    }
    if (token.kind === 'key') pointer = `${parent.pointer}/${escapeKey(JSON.parse(token.text))}`;
    else if (parent && parent.isArray) pointer = `${parent.pointer}/${parent.count++}`;
    if (!found.has(pointer)) found.set(pointer, token);
    if (token.kind === 'mark') open.push({ isArray: token.text === '[', pointer, count: 0 });
  }
  return found;
}

/**
 * Where a pointer leads in valid JSON. One that leads nowhere gets its nearest parent.
 * @param {Token[]} tokens
 * @param {string} pointer
 */
export function locate(tokens, pointer) {
  const found = tokensByPointer(tokens);
  while (pointer && !found.has(pointer)) pointer = pointer.slice(0, Math.max(pointer.lastIndexOf('/'), 0));
  return found.get(pointer);
}

/**
 * @param {any} value
 * @param {string[]} keys
 * @returns {any}
 */
export function valueAt(value, keys) {
  return keys.reduce((parent, key) => (isObject(parent) ? parent[key] : undefined), value);
}

/**
 * Setting `undefined` removes the member, and with it the objects that it leaves empty.
 * @param {Record<string, any>} object
 * @param {string[]} keys
 * @param {unknown} value
 */
export function setValueAt(object, [key, ...rest], value) {
  if (rest.length > 0) {
    const child = isObject(object[key]) ? object[key] : {};
    setValueAt(child, rest, value);
    value = Object.keys(child).length > 0 ? child : undefined;
  }
  if (value === undefined) delete object[key];
  else object[key] = value;
}

/**
 * Where some values differ, by pointer. A list of plain values counts as one setting, and so does a section that only
 * one of them has.
 * @param {any[]} values
 * @returns {[string, unknown[]][]}
 */
export function differences(values, pointer = '') {
  if (new Set(values.map(value => JSON.stringify(value === undefined ? null : value))).size < 2) return [];
  const given = values.filter(value => value !== undefined && value !== null);
  const areSections = given.every(value => isObject(value) || (Array.isArray(value) && value.some(isObject)));
  if (given.length < 2 || !areSections) return [[pointer, values]];
  return [...new Set(given.flatMap(Object.keys))]
    .flatMap(key => differences(values.map(value => value && value[key]), `${pointer}/${escapeKey(key)}`));
}
