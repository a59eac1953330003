// Asks for the token, in place of whatever the service refused to show.

import { Attempt, get, setToken } from '../core/api.js';
import { h } from '../core/dom.js';
import { pollNow } from '../core/poller.js';
import { checkbox, field, form, submitButton, textInput } from './widgets.js';

const attempt = new Attempt();
let typed = '';
let isRemembered = false;

function unlock() {
  return attempt.run(async () => {
    setToken(typed.trim(), isRemembered);
    await get(['system']);
    typed = '';
    pollNow();
  });
}

export function tokenPrompt() {
  const isRefused = attempt.problem !== null && attempt.problem.status === 401;
  const input = textInput(typed, text => (typed = text), {
    type: 'password',
    name: 'token',
    required: true,
    pattern: '[ -~]+', // a header holds nothing else
    autocomplete: 'current-password',
    'aria-invalid': isRefused,
    mounted: (/** @type {HTMLElement} */ element) => element.focus(),
  });
  return h('section.card.token', form(unlock,
    h('h1', 'This service needs a token'),
    h('p.muted', 'Give the one in the file that ', h('code', '--token-file'), ' names, or one with the scope ',
      h('code', 'read'), '.'),
    h('input', { hidden: true, autocomplete: 'username', value: 'traind' }), // what a password manager files it under
    field('Token', input, isRefused ? ['The service refused this token.'] : []),
    h('label.check', checkbox(isRemembered, on => (isRemembered = on)), 'Remember it on this device'),
    submitButton('Unlock', attempt)));
}
