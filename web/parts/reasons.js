// Why a model gave one prediction: its columns' contributions, and the words of its texts.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { bars } from './findings.js';

const MOST_BARS = 10;
const MOST_EXPLANATIONS = 5;

/**
 * @param {string} label
 * @param {number | null} amount
 */
function signedBar(label, amount) {
  const value = amount || 0;
  return { label, value, text: `${value > 0 ? '+' : ''}${format.number(amount, 3)}` };
}

/** @param {{value: number}[]} items */
function sum(items) {
  return items.reduce((total, { value }) => total + value, 0);
}

/**
 * @param {string} subject what the contributions add up to
 * @param {Explanation} explanation
 */
function showExplanation(subject, { base, contributions, words = {} }) {
  const all = Object.entries(contributions).map(([column, amount]) => signedBar(column, amount))
    .sort((first, second) => Math.abs(second.value) - Math.abs(first.value));
  const rest = all.slice(MOST_BARS);
  const shown = rest.length > 1
    ? [...all.slice(0, MOST_BARS), signedBar(format.plural(rest.length, 'other column'), sum(rest))] : all;
  const texts = Object.entries(words).filter(([, effects]) => effects.length > 0);
  return h('div.stack.tight',
    h('small', `${subject}: from the usual ${format.number(base)} to ${format.number((base || 0) + sum(all))}`),
    (all.length > 1 || texts.length === 0) && bars(shown),
    texts.map(([column, effects]) => [h('small', `What each word of “${column}” adds`),
      bars(effects.map(({ word, effect }) => signedBar(word, effect)))]));
}

/**
 * @param {Model} model
 * @param {Prediction} prediction
 */
export function showReasons(model, { explanation, explanations }) {
  const listed = explanation ? [explanation] : explanations || [];
  const subjects = listed.map(({ label }, index) =>
    (label === undefined ? [model.target].flat()[index] : `The log odds of “${label}”`));
  return listed.length > 0 && h('div.stack', { role: 'group', 'aria-label': 'Reasons' },
    listed.slice(0, MOST_EXPLANATIONS).map((each, index) => showExplanation(subjects[index], each)));
}
