// What a finished model gets right and wrong, and what drives it.

import { h, memoize } from '../core/dom.js';
import * as format from '../core/format.js';
import { chart } from './chart.js';
import { card, numberHeadings, select, table, textInput } from './widgets.js';

const MOST_BARS = 12;
/** A matrix of more is too large to read, and the list of confusions stands in for it. */
const MOST_MATRIX_CLASSES = 20;

/**
 * @param {Label[]} classes
 * @param {number[][]} matrix a row for each true class
 */
function confusionCard(classes, matrix) {
  const totals = matrix.map(row => row.reduce((sum, count) => sum + count, 0));
  const rows = matrix.map((counts, actual) => h('tr',
    h('th', { scope: 'row' }, format.shorten(String(classes[actual]), 24)),
    counts.map((count, predicted) => {
      const share = count / (totals[actual] || 1);
      return h(`td.cell.${actual === predicted ? 'right' : 'wrong'}`, {
        class: count === 0 ? 'none' : share > 0.6 && 'strong',
        style: { '--share': `${Math.round(100 * share)}%` },
        title: `${format.percent(share)} of “${classes[actual]}” were predicted as “${classes[predicted]}”`,
      }, format.number(count));
    }),
    h('td.number.muted', totals[actual] > 0 && format.percent(counts[actual] / totals[actual]))));
  const headings = classes.map(String).map(label => h('th', { title: label }, h('span', format.shorten(label, 16))));
  const total = totals.reduce((sum, count) => sum + count, 0);
  return card({ title: 'Confusion matrix', tools: h('span.muted', format.plural(total, 'validation row')) },
    h('div.confusion', { class: classes.length > 5 && 'dense' },
      table('Confusion matrix', ['Actual ↓ Predicted →', headings, h('th.number', 'Recall')], rows)));
}

/** @param {LabelScores[]} scores */
function labelsCard(scores) {
  const shown = scores.filter(({ f1 }) => f1 !== null).sort((first, second) => (first.f1 || 0) - (second.f1 || 0))
    .slice(0, MOST_BARS);
  const rows = shown.map(({ label, rows: count, precision, recall, f1 }) => h('tr',
    h('td', { title: String(label) }, format.shorten(String(label), 40)), h('td.number', format.number(count)),
    [precision, recall, f1].map(share => h('td.number', format.percent(share)))));
  const all = format.plural(scores.length, 'label');
  return card({ title: 'By label', class: 'compact' },
    table('By label', ['Label', numberHeadings('Rows', 'Precision', 'Recall', 'F1')], rows),
    shown.length < scores.length && h('small', `The worst ${shown.length} of ${all}.`));
}

/** @param {[number | null, number | null][]} sample */
function scatterCard(sample) {
  const points = sample.flatMap(([x, y]) => (x === null || y === null ? [] : [{ x, y }]));
  const values = points.flatMap(({ x, y }) => [x, y]);
  const diagonal = [Math.min(...values), Math.max(...values)].map(value => ({ x: value, y: value }));
  return points.length > 0 && card(
    { title: 'Predicted against actual', tools: h('span.muted', format.plural(points.length, 'validation row')) },
    chart({
      xLabel: 'Actual',
      yLabel: 'Predicted',
      series: [
        { label: 'Rows', colour: 'series-1', style: 'dots', points },
        { label: 'A perfect prediction', colour: 'muted', style: 'guide', points: diagonal },
      ],
    }));
}

/**
 * @param {Summary} summary
 * @param {boolean} hasConfusions whether the page lists the worst of them
 */
export function validationCard({ validation }, hasConfusions) {
  if (!validation) return null;
  const { classes, confusion_matrix: matrix, by_label: byLabel, sample } = validation;
  if (byLabel) return labelsCard(byLabel);
  if (hasConfusions && classes && classes.length > MOST_MATRIX_CLASSES) return null;
  return classes && matrix ? confusionCard(classes, matrix) : sample && scatterCard(sample);
}

/**
 * Bars from a common zero, which is in the middle if some values are negative.
 * @param {{label: string, value: number, text: string}[]} items
 * @param {number} [full] the value that fills the width; by default the largest
 */
export function bars(items, full) {
  const lowest = Math.min(0, ...items.map(item => item.value));
  const range = (full || Math.max(0, ...items.map(item => item.value))) - lowest || 1;
  const toWidth = (/** @type {number} */ distance) => `${100 * distance / range}%`;
  return h('dl.bars', items.map(({ label, value, text }) => {
    const style = { left: toWidth(Math.min(value, 0) - lowest), width: toWidth(Math.abs(value)) };
    return [h('dt', { title: label }, label), h('dd.bar', h('span', { class: value < 0 && 'negative', style })),
      h('dd.number', text)];
  }));
}

/** @param {Importance[]} importances largest first */
export function importanceCard(importances) {
  const items = importances.slice(0, MOST_BARS)
    .map(({ column, importance }) => ({ label: column, value: importance || 0, text: format.number(importance, 3) }));
  const rest = importances.length - items.length;
  return card({ title: 'What drives it' }, bars(items),
    h('small', 'How much worse the model gets when a column’s values are shuffled.',
      rest > 0 && ` Not shown: ${format.plural(rest, 'column')} with less effect.`));
}

/** @param {Input} input */
function inputLabel({ column, level, lag }) {
  const label = level === null ? column : `${column} = ${level}`;
  return lag ? `${label}, lag ${lag}` : label;
}

/** @param {Lengthscale[]} inputs shortest first */
export function lengthscalesCard(inputs) {
  const items = inputs.slice(0, MOST_BARS).map(input =>
    ({ label: inputLabel(input), value: 1 / input.lengthscale, text: format.number(input.lengthscale, 3) }));
  return card({ title: 'Lengthscales' }, bars(items),
    h('small', 'A short lengthscale has a long bar: the prediction changes fast with that input.'));
}

/**
 * @param {Coefficient[]} coefficients
 * @param {number} output
 */
function rankCoefficients(coefficients, output) {
  return coefficients
    .map(input => ({ label: inputLabel(input), value: input.values[output] || 0, removed: input.removed }))
    .sort((first, second) => Math.abs(second.value) - Math.abs(first.value));
}

/** Makes the card of a linear model's coefficients, of which there may be 100,000. */
export function createCoefficients() {
  let search = '';
  let output = 0;
  const rank = memoize(rankCoefficients);
  const find = memoize((/** @type {ReturnType<typeof rankCoefficients>} */ ranked, /** @type {string} */ part) =>
    ranked.filter(({ label }) => label.toLowerCase().includes(part)));

  /**
   * @param {Summary} summary
   * @param {Label[]} outputs the classes or the targets
   */
  return ({ coefficients, intercept }, outputs) => {
    if (!coefficients || coefficients.length === 0) return null;
    const found = find(rank(coefficients, output), search.toLowerCase());
    const items = found.slice(0, MOST_BARS)
      .map(item => ({ ...item, text: item.removed ? 'removed' : format.number(item.value, 3) }));
    const removed = found.filter(item => item.removed).length;
    const tools = [
      coefficients[0].values.length > 1 && select(String(output),
        outputs.map((label, index) => [String(index), String(label)]), index => (output = Number(index)),
        { 'aria-label': 'Output' }),
      coefficients.length > MOST_BARS && textInput(search, text => (search = text),
        { type: 'search', placeholder: 'Find a column', 'aria-label': 'Find a coefficient' }),
    ];
    return card({ title: 'Coefficients', tools }, bars(items), h('small',
      items.length < coefficients.length && `The largest ${items.length} of ${format.number(found.length)}. `,
      removed > 0 && `L1 removed ${format.number(removed)}. `,
      `Each is per unit of its column. The intercept is ${format.number([intercept].flat()[output])}.`));
  };
}
