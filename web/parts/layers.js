// The layer summary: a table with live statistics beside a drawing of the graph.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { layerGraph } from './layer_graph.js';
import { card, numberHeadings, table } from './widgets.js';

/**
 * `sign` is what the code of a warning about this statistic contains.
 * @type {{member: Statistic, title: string, print: (value: number | null) => string, sign?: string}[]}
 */
const STATISTICS = [
  { member: 'weight_norm', title: 'Weights', print: value => format.number(value, 3) },
  { member: 'gradient_norm', title: 'Gradient', print: value => format.number(value, 3), sign: 'gradient' },
  { member: 'update_ratio', title: 'Update', print: value => format.number(value, 2) },
  { member: 'zero_share', title: 'Zeros', print: format.percent },
  { member: 'dead_share', title: 'Dead', print: format.percent, sign: 'dead' },
  { member: 'time_share', title: 'Time', print: format.percent },
];

/**
 * @param {Layer} layer
 * @param {boolean} hasStatistics
 */
function layerRow(layer, hasStatistics) {
  const { statistics, variables } = layer;
  const problems = statistics ? statistics.problems : [];
  const isFrozen = variables.length > 0 && variables.every(variable => !variable.trainable);
  const cells = hasStatistics && STATISTICS.map(({ member, print, sign }) => h('td.number',
    { class: sign && problems.some(code => code.includes(sign)) && 'flagged' },
    print(statistics && statistics[member])));
  return h('tr', { key: layer.name, class: problems.length > 0 && 'problem' },
    h('th', { scope: 'row' },
      h('div.row', h('span.name', layer.name), isFrozen && h('span.badge', 'Frozen'),
        problems.map(code => h('span.badge.warning', format.words(code)))),
      h('small', layer.class_name, layer.connected_to.length > 0 && ` ← ${layer.connected_to.join(', ')}`)),
    h('td.nowrap', format.shape(layer.output_shape)),
    h('td.number', format.number(layer.params)),
    cells);
}

/** @param {Variable} variable */
function variableRow({ name, shape, trainable, source, lr_multiplier: multiplier, weight_decay: decay }) {
  return h('tr', h('th', { scope: 'row' }, h('code', name)), h('td.nowrap', format.shape(shape)),
    h('td', format.words(source), !trainable && ', not trained'),
    [multiplier, decay && decay.l1, decay && decay.l2].map(value => h('td.number', format.number(value, 3))));
}

/** @param {Summary} summary */
export function layersCard(summary) {
  const { layers } = summary;
  const [measured] = layers.flatMap(layer => layer.statistics || []);
  const variables = layers.flatMap(layer => layer.variables);
  const totals = format.plural(summary.total_params, 'parameter') +
    (summary.non_trainable_params > 0 ? `, ${format.number(summary.trainable_params)} trainable` : '');
  const titles = measured ? STATISTICS.map(({ title }) => title) : [];
  const headings = ['Layer', 'Output', numberHeadings('Parameters', ...titles)];
  return card({ title: 'Layers', tools: h('span.muted', totals) }, h('div.layers',
    h('div.stack',
      table('Layers', headings, layers.map(layer => layerRow(layer, Boolean(measured)))),
      measured && h('small', `At epoch ${measured.epoch}: the norms of the weights and their gradient, the size of ` +
        'an update relative to the weights, and the shares of zero weights, of dead units and of a step’s time.'),
      h('details', h('summary', format.plural(variables.length, 'variable')),
        table('Variables', ['Variable', 'Shape', 'Start', numberHeadings('Rate ×', 'L1 decay', 'L2 decay')],
          variables.map(variableRow)))),
    layerGraph(summary)));
}
