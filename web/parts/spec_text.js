// A spec as coloured text, to read or to edit.

import { h } from '../core/dom.js';
import { locate, pretty, tokenize } from '../core/json.js';
import { button, copyButton } from './widgets.js';

/** A spec with weights written out in it would make too many elements. */
const MOST_COLOURED_TOKENS = 20000;

/**
 * @param {import('../core/json.js').Token[]} tokens
 * @param {unknown[]} marked
 */
function colour(tokens, marked = []) {
  return [
    tokens.slice(0, MOST_COLOURED_TOKENS).map(token => (token.kind === 'space' ? token.text
      : h(marked.includes(token) ? 'mark' : 'span', { class: `json-${token.kind}` }, token.text))),
    tokens.slice(MOST_COLOURED_TOKENS).map(token => token.text).join(''),
  ];
}

/** @param {Spec} spec */
export function specListing(spec) {
  const text = pretty(spec);
  return h('div.command.listing', h('pre', colour(tokenize(text))), copyButton(text));
}

/** @param {import('../core/json.js').Token} token */
function selectInEditor({ start, text }) {
  const editor = /** @type {HTMLTextAreaElement} */ (document.getElementById('spec'));
  editor.setSelectionRange(start, start + text.length);
  editor.focus();
}

/**
 * A text area with invisible letters lies over their coloured copy, which also gives it its height.
 * @param {string} text
 * @param {Mistake[]} mistakes empty unless the text is valid JSON
 * @param {(text: string) => void} onChange
 */
export function specEditor(text, mistakes, onChange) {
  const tokens = tokenize(text);
  const places = mistakes.map(({ pointer }) => locate(tokens, pointer));
  const oninput = (/** @type {{target: HTMLTextAreaElement}} */ event) => onChange(event.target.value);
  const items = mistakes.map(({ pointer, detail }, index) => {
    const place = places[index];
    const line = place && text.slice(0, place.start).split('\n').length;
    return h('li', place && button(`Line ${line}`, () => selectInEditor(place), 'small'),
      h('span', h('code', pointer), ' ', detail));
  });
  return [
    h('div.editor', h('pre', { 'aria-hidden': true }, colour(tokens, places), '\n'), h('textarea', {
      id: 'spec', value: text, oninput, spellcheck: 'false', autocapitalize: 'off',
      'aria-label': 'Spec', 'aria-invalid': mistakes.length > 0, 'aria-describedby': 'mistakes',
    })),
    h('ul.mistakes', { id: 'mistakes', 'aria-live': 'polite' }, items),
  ];
}
