// Shares: letting another service train on a dataset, seeing what has gone to it, and revoking that.

import { Attempt, address, get, send } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { pollNow } from '../core/poller.js';
import { href, parameter } from '../core/route.js';
import { actionButton } from '../parts/dialog.js';
import {
  card, checkbox, copyButton, curl, field, form, heading, notice, numberHeadings, pager, problemNotice, select,
  submitButton, table, textInput, timeAgo, unseenHeading,
} from '../parts/widgets.js';

const PAGE_SIZE = 50;
const MOST_DATASETS = 1000;

const MODES = [
  ['horizontal', 'The other parties have the same columns, of other rows.'],
  ['vertical', 'They have other columns, of the same people.'],
];
const AGGREGATIONS = [
  ['masked', 'The coordinator sees only sums over all the parties.'],
  ['paillier', 'It sees only the final model. This is slow for large networks.'],
  ['plain', 'It sees this party’s own updates.'],
];

/** @param {string} text */
function listOf(text) {
  const items = text.split(',').map(item => item.trim()).filter(Boolean);
  return items.length > 0 ? items : undefined;
}

/** @param {Share} share */
function stateBadge({ state }) {
  return h('span.badge.state', { class: state === 'active' ? 'succeeded' : 'cancelled' }, format.words(state));
}

/** @param {Share} share */
function revokeButton({ id, name, state }) {
  return state !== 'revoked' && actionButton({
    label: 'Revoke',
    question: `Revoke “${name || id}”?`,
    consequence: 'Jobs that use it fail, and models that ask this party can no longer predict.',
    call: { method: 'DELETE', path: address(['v1', 'shares', id]) },
    isDestructive: true,
  }, 'small');
}

/** @param {Share} share */
function shareRow(share) {
  const { id, name, dataset, modes, log } = share;
  const lastUse = log.map(entry => entry.last_at).sort().pop();
  return h('tr', { key: id },
    h('th', { scope: 'row' }, h('a.name', { href: href(['shares', id]) }, name || id)),
    h('td', stateBadge(share)),
    h('td', h('a', { href: href(['datasets', dataset]) }, dataset)),
    h('td', modes.join(', ')),
    h('td.number.muted', lastUse ? timeAgo(lastUse) : 'never'),
    h('td.actions', h('div.row', revokeButton(share))));
}

function createNewShareCard() {
  const attempt = new Attempt();
  const chosen = new Set(['horizontal', 'masked', 'paillier']);
  /** @type {Record<string, string>} */
  const texts = { dataset: '', name: '', columns: '', key: '', peers: '', expires_at: '' };
  /** @type {Share | null} */
  let made = null;

  /** @param {string[][]} options */
  const picked = options => options.map(([option]) => option).filter(option => chosen.has(option));

  function creation() {
    const terms = {
      dataset: texts.dataset,
      name: texts.name || undefined,
      modes: picked(MODES),
      aggregations: picked(AGGREGATIONS),
      columns: listOf(texts.columns),
      key: texts.key || undefined,
      peers: listOf(texts.peers),
      expires_at: texts.expires_at || undefined,
    };
    return { method: 'POST', path: 'v1/shares', json: JSON.stringify(terms) };
  }

  const create = () => attempt.run(async () => {
    made = await send(creation());
    await pollNow();
  });

  /** @type {(label: string, name: string, placeholder: string) => Child} */
  const textField = (label, name, placeholder) =>
    field(label, textInput(texts[name], text => (texts[name] = text), { name, placeholder }));

  /** @param {string[][]} options */
  const choices = options => options.map(([option, use]) => h('label.check.described',
    checkbox(chosen.has(option), on => (on ? chosen.add(option) : chosen.delete(option)), { name: option }),
    h('span', h('strong', option), ' ', h('span.muted', use))));

  /** @param {Dataset[]} datasets */
  return datasets => {
    if (!datasets.some(({ id }) => id === texts.dataset)) texts.dataset = datasets.length > 0 ? datasets[0].id : '';
    return card({ title: 'New share' }, form(create,
      field('Dataset', select(texts.dataset, datasets.map(({ id, name }) => [id, name || id]),
        id => (texts.dataset = id), { name: 'dataset', required: true })),
      textField('Name', 'name', 'readmission study'),
      choices(MODES),
      choices(AGGREGATIONS),
      textField('Columns, between commas', 'columns', 'all'),
      textField('Key of a vertical job', 'key', 'that of its first job'),
      textField('Fingerprints of the other parties, between commas', 'peers', 'any parties'),
      textField('Expires at, as in 2031-12-31T23:00:00Z', 'expires_at', 'never'),
      h('div.row', submitButton('Make the share', attempt)),
      problemNotice(attempt.problem),
      made && made.token && notice('success', 'Copy the token for the coordinator now: it is never shown again',
        h('div.command', h('pre', { 'aria-label': 'The new token' }, made.token), copyButton(made.token))),
      curl(creation())));
  };
}

/** @returns {import('../core/route.js').View} */
export function sharesView() {
  const newShareCard = createNewShareCard();
  const headings = ['Share', 'State', 'Dataset', 'Modes', numberHeadings('Last used'), unseenHeading('Actions')];
  /** @type {Page<Share>} */
  let page;
  /** @type {Page<Dataset>} */
  let datasets;
  return {
    title: () => 'Shares',
    async load() {
      page = await get(['shares'], { limit: PAGE_SIZE, after: parameter('after') });
      datasets = await get(['datasets'], { limit: MOST_DATASETS });
    },
    render: () => [
      heading('Shares', 'Let another service train on a dataset, whose rows stay here.'),
      page.data.length > 0 && h('section.card.flush', table('Shares', headings, page.data.map(shareRow))),
      pager(page),
      newShareCard(datasets.data),
    ],
  };
}

/** @param {Share} share */
function termsCard(share) {
  const terms = Object.entries({
    'Fingerprint': h('code', share.fingerprint),
    'Modes': share.modes.join(', '),
    'Aggregations': share.aggregations.join(', '),
    'Columns': share.columns ? share.columns.join(', ') : 'all',
    'Key': share.key || share.first_key || 'that of its first job',
    'Other parties': share.peers ? share.peers.map(peer => h('div', h('code', peer))) : 'any',
    'Expires': share.expires_at || 'never',
    'Limits': `${format.plural(share.max_jobs, 'job')}, of ${format.plural(share.max_epochs, 'epoch')} each`,
  });
  return card({ title: 'Terms', class: 'compact' }, table('Terms', ['Term', 'Value'],
    terms.map(([term, value]) => h('tr', h('th', { scope: 'row' }, term), h('td', value)))));
}

/** @param {string} id */
function createPeersCard(id) {
  const attempt = new Attempt();
  let peers = '';
  const pinning = () =>
    ({ method: 'POST', path: address(['v1', 'shares', id, 'peers']), json: JSON.stringify({ peers: listOf(peers) }) });
  const pin = () => attempt.run(async () => {
    await send(pinning());
    await pollNow();
  });
  return () => card({ title: 'Pin the other parties' }, form(pin,
    field('Their fingerprints, between commas. Get them from those parties, and not through the coordinator.',
      textInput(peers, text => (peers = text), { name: 'peers', required: true })),
    h('div.row', submitButton('Pin them', attempt)),
    problemNotice(attempt.problem),
    curl(pinning())));
}

/** @param {Share} share */
function logCard({ log }) {
  const rows = log.map(({ job, client, subject, messages, bytes, last_at: time }) => h('tr',
    h('td', h('code', job)), h('td', client), h('td', subject),
    h('td.number', format.number(messages)), h('td.number', format.bytes(bytes)), h('td.number.muted', timeAgo(time))));
  return card({ title: 'What was sent', class: 'compact' }, rows.length > 0
    ? table('What was sent', ['Job', 'To', 'Subject', numberHeadings('Messages', 'Size', 'Last')], rows)
    : h('p.muted', 'Nothing yet.'));
}

/**
 * @param {string} id
 * @returns {import('../core/route.js').View}
 */
export function shareView(id) {
  const peersCard = createPeersCard(id);
  /** @type {Share} */
  let share;
  return {
    title: () => share.name || id,
    async load() {
      share = await get(['shares', id]);
    },
    render: () => [
      heading([share.name || id, stateBadge(share)],
        [h('a', { href: href(['datasets', share.dataset]) }, 'its data'), ' · ', h('code', id)], revokeButton(share)),
      termsCard(share),
      logCard(share),
      share.state === 'active' && share.modes.includes('horizontal') && peersCard(),
    ],
  };
}
