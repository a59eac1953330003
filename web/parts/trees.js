// What boosted trees split on: the user's columns, and the inputs that were worked out from them.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { bars } from './findings.js';
import { card, numberHeadings, table } from './widgets.js';

const MOST_BARS = 12;

/** @param {Summary} summary */
export function treesCard({ trees, folds }) {
  if (!trees) return null;
  const size = `${format.plural(trees.count, 'tree')} on ${format.plural(trees.input_count, 'input')}`;
  const items = trees.inputs.slice(0, MOST_BARS)
    .map(({ name, gain }) => ({ label: name, value: gain, text: format.percent(gain) }));
  const rows = trees.columns.map(({ column, gain, splits }) => h('tr', h('th', { scope: 'row' }, column),
    h('td.number', format.percent(gain)), h('td.number', format.number(splits))));
  return card({ title: 'Splits', tools: h('span.muted', size) }, bars(items),
    h('small', 'Each input’s share of the gain in training', folds && folds > 1 ? ', in the first fold.' : '.'),
    h('details', h('summary', 'By column'),
      table('Splits by column', ['Column', numberHeadings('Gain', 'Splits')], rows)));
}
