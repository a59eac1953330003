// The scoped tokens: making one, which shows its secret once, and revoking one.

import { Attempt, address, get, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { pollNow } from '../core/poller.js';
import { parameter } from '../core/route.js';
import { actionButton } from '../parts/dialog.js';
import {
  card, checkbox, copyButton, curl, field, form, heading, notice, numberHeadings, pager, problemNotice, submitButton,
  table, textInput, timeAgo, unseenHeading,
} from '../parts/widgets.js';

const PAGE_SIZE = 50;

const SCOPES = [
  ['predict', 'Predict and evaluate with rows of its own.'],
  ['read', 'See datasets with their rows, jobs and metrics, and download models.'],
  ['train', 'Upload, start, follow and cancel jobs, and publish models.'],
  ['admin', 'Everything, including deleting and making tokens.'],
];

/** @param {Token} token */
function tokenRow({ id, name, scopes, created_at: time }) {
  const revoke = {
    label: 'Revoke',
    question: `Revoke “${name}”?`,
    consequence: 'Whoever uses this token is refused from now on.',
    call: { method: 'DELETE', path: address(['v1', 'tokens', id]) },
    isDestructive: true,
  };
  return h('tr', { key: id },
    h('th', { scope: 'row' }, h('span.name', name), h('small', id)),
    h('td', scopes.join(', ')),
    h('td.number.muted', timeAgo(time)),
    h('td.actions', h('div.row', actionButton(revoke, 'small'))));
}

function createNewTokenCard() {
  const attempt = new Attempt();
  const chosen = new Set(['predict']);
  let name = '';
  /** @type {Token & {token: string} | null} */
  let made = null;

  /** @param {string} tokenName */
  function creation(tokenName) {
    const scopes = SCOPES.map(([scope]) => scope).filter(scope => chosen.has(scope));
    return { method: 'POST', path: 'v1/tokens', json: JSON.stringify({ name: tokenName, scopes }) };
  }

  const create = () => attempt.run(async () => {
    made = await send(creation(name));
    name = '';
    await pollNow();
  });

  return () => card({ title: 'New token' }, form(create,
    field('Name', textInput(name, text => (name = text), { name: 'name', required: true, placeholder: 'web shop' })),
    SCOPES.map(([scope, use]) => h('label.check.described',
      checkbox(chosen.has(scope), on => (on ? chosen.add(scope) : chosen.delete(scope)), { name: scope }),
      h('span', h('strong', scope), ' ', h('span.muted', use)))),
    h('div.row', submitButton('Make the token', attempt)),
    problemNotice(attempt.problem),
    made && notice('success', `Copy the token of “${made.name}” now: it is never shown again`,
      h('div.command', h('pre', { 'aria-label': 'The new token' }, made.token), copyButton(made.token))),
    curl(creation(name || 'NAME'))));
}

/** @returns {import('../core/route.js').View} */
export function tokensView() {
  const newTokenCard = createNewTokenCard();
  const headings = ['Token', 'Scopes', numberHeadings('Made'), unseenHeading('Actions')];
  /** @type {Page<Token>} */
  let page;
  return {
    title: () => 'Tokens',
    async load() {
      page = await get(['tokens'], { limit: PAGE_SIZE, after: parameter('after') });
    },
    render: () => [
      heading('Tokens', 'Give each client a token of its own, with only the scopes that it needs.'),
      page.data.length > 0 && h('section.card.flush', table('Tokens', headings, page.data.map(tokenRow))),
      pager(page),
      newTokenCard(),
    ],
  };
}
