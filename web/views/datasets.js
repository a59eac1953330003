// The datasets, and one dataset with its columns and rows.

import { address, get } from '../core/api.js';
import { h, memoize } from '../core/dom.js';
import * as format from '../core/format.js';
import { pollNow } from '../core/poller.js';
import { currentSegments, go, href, parameter, setParameters } from '../core/route.js';
import { columnTable, datasetFacts, datasetName } from '../parts/columns.js';
import { actionButton } from '../parts/dialog.js';
import { picture } from '../parts/picture.js';
import { createUploader } from '../parts/upload.js';
import {
  button, card, curl, heading, numberHeadings, pager, table, timeAgo, unseenHeading, warningList,
} from '../parts/widgets.js';

/** @typedef {import('../core/route.js').View} View */

const PAGE_SIZE = 25;
const SHOWN_ROWS = 20;
const SHOWN_COLUMNS = 100;

/**
 * @param {Dataset} dataset
 * @param {'small'} [size]
 */
function datasetActions(dataset, size) {
  const remove = {
    label: 'Delete',
    question: `Delete “${format.shorten(datasetName(dataset), 60)}”?`,
    consequence: 'Models that were trained on it keep working, but its jobs cannot be run again.',
    call: { method: 'DELETE', path: address(['v1', 'datasets', dataset.id]) },
    isDestructive: true,
    onDone: () => (currentSegments().includes(dataset.id) ? go(['datasets']) : pollNow()),
  };
  return [
    h('a.button', { class: size || 'primary', href: href(['datasets', dataset.id, 'train']) }, 'Train'),
    actionButton(remove, size),
  ];
}

/** @param {Dataset} dataset */
function datasetRow(dataset) {
  return h('tr', { key: dataset.id },
    h('th', { scope: 'row' }, h('a.name', { href: href(['datasets', dataset.id]) }, datasetName(dataset)),
      h('small', dataset.format, ' · ', timeAgo(dataset.created_at))),
    h('td.number', format.number(dataset.rows)),
    h('td.number', format.number(dataset.columns.length)),
    h('td.number', format.bytes(dataset.bytes)),
    h('td.actions', h('div.row', datasetActions(dataset, 'small'))));
}

/** @returns {View} */
export function datasetsView() {
  const uploader = createUploader(dataset => go(['datasets', dataset.id]));
  const headings = ['Dataset', numberHeadings('Rows', 'Columns', 'Size'), unseenHeading('Actions')];
  /** @type {Page<Dataset>} */
  let page;
  return {
    title: () => 'Datasets',
    async load() {
      page = await get(['datasets'], { limit: PAGE_SIZE, after: parameter('after') });
    },
    render: () => [
      heading('Datasets', page.data.length === 0 && 'There are none yet.'),
      page.data.length > 0 && h('section.card.flush', table('Datasets', headings, page.data.map(datasetRow))),
      pager(page),
      card({ title: 'Upload a file' }, uploader()),
    ],
  };
}

/**
 * @param {DatasetColumn} column
 * @param {unknown} cell
 */
function rowCell(column, cell) {
  const { type, shape } = column;
  const content = type === 'tensor' ? picture(column, cell) || `[${format.shape(shape)}]` : format.brief(cell);
  return h(type === 'number' ? 'td.number' : 'td.clipped', { class: cell === null && 'muted' }, content);
}

/**
 * @param {Dataset} dataset
 * @param {{offset: number, path: string, rows: Row[]}} shown
 */
function rowsCard(dataset, { offset, path, rows }) {
  const columns = dataset.columns.slice(0, SHOWN_COLUMNS);
  const headings = columns.map(({ name, type }) => h('th', { class: type === 'number' && 'number' }, name));
  const move = (/** @type {number} */ to) => to < dataset.rows && setParameters({ offset: Math.max(0, to) || null });
  const tools = [
    h('span.muted', `${format.number(offset + 1)} to ${format.number(offset + rows.length)}`),
    dataset.rows > SHOWN_ROWS && [button('Previous', () => move(offset - SHOWN_ROWS), 'small'),
      button('Next', () => move(offset + SHOWN_ROWS), 'small')],
  ];
  return card({ title: 'Rows', tools, class: 'compact' },
    table('Rows', headings, rows.map(row => h('tr', columns.map(column => rowCell(column, row[column.name]))))),
    columns.length < dataset.columns.length && h('small', `Only the first ${SHOWN_COLUMNS} columns are shown.`),
    curl({ path }));
}

/**
 * @param {string} id
 * @returns {View}
 */
export function datasetView(id) {
  const drawColumns = memoize(columnTable);
  const drawRows = memoize(rowsCard);
  /** @type {Dataset} */
  let dataset;
  /** @type {Parameters<typeof rowsCard>[1]} */
  let shown;

  async function load() {
    if (!dataset) dataset = await get(['datasets', id]);
    const offset = Math.max(0, Math.min(parseInt(parameter('offset'), 10) || 0, dataset.rows - 1));
    if (shown && shown.offset === offset) return;
    const query = { offset, limit: SHOWN_ROWS };
    const { rows } = await get(['datasets', id, 'rows'], query);
    shown = { offset, path: address(['v1', 'datasets', id, 'rows'], query), rows };
  }

  const render = () => [
    heading(datasetName(dataset), [datasetFacts(dataset), ' · ', h('code', dataset.id)], datasetActions(dataset)),
    warningList(dataset.warnings),
    card({ title: 'Columns' }, drawColumns(dataset, shown.rows)),
    drawRows(dataset, shown),
  ];

  return { title: () => datasetName(dataset), load, render };
}
