// A dataset's columns as the service understood them.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { table } from './widgets.js';

/** @param {Dataset} dataset */
export function datasetName(dataset) {
  return dataset.name || dataset.id;
}

/** @param {Dataset} dataset */
export function datasetFacts({ rows, columns, format: kind, bytes }) {
  return [format.plural(rows, 'row'), format.plural(columns.length, 'column'), kind, format.bytes(bytes)].join(' · ');
}

/** @param {DatasetColumn} column */
function extent({ type, shape, minimum, maximum, distinct }) {
  if (type === 'tensor') return format.shape(shape);
  if (distinct !== undefined) return distinct === null ? 'many values' : format.plural(distinct, 'value');
  const ends = [minimum, maximum].map(end => (typeof end === 'string' ? end : format.number(end, 3)));
  return minimum === null || minimum === undefined ? format.ABSENT : ends.join(' to ');
}

/**
 * @param {DatasetColumn} column
 * @param {Row[]} rows
 */
function examples({ name, type, top = [] }, rows) {
  const first = type === 'tensor' ? [] : rows.map(row => row[name]).filter(cell => cell !== null);
  const cells = [...first, ...top.map(({ value }) => value)]; // a sorted file starts with one label only
  return [...new Set(cells.map(format.brief))].slice(0, 4).join(', ');
}

/**
 * @param {Dataset} dataset
 * @param {Row[]} rows its first few
 * @param {{headings: string[], cells: (column: DatasetColumn) => Child}} [lead] what comes before each name
 */
export function columnTable(dataset, rows, lead) {
  const headings = [...(lead ? lead.headings : []), 'Column', 'Type', 'Range', h('th.number', 'Missing'), 'Examples'];
  return h('div.tall', table('Columns', headings, dataset.columns.map(column => h('tr',
    lead && lead.cells(column),
    h('th.name', { scope: 'row' }, column.name),
    h('td', h('span.badge', { class: `type-${column.type}` }, column.type)),
    h('td.nowrap', extent(column)),
    h('td.number', column.missing > 0 ? format.number(column.missing) : h('span.muted', format.ABSENT)),
    h('td.muted.clipped', examples(column, rows))))));
}
