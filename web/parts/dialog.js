// Asks before an action, and shows the curl command that does the same.

import { Attempt, send } from '../core/api.js';
import { h } from '../core/dom.js';
import { pollNow } from '../core/poller.js';
import { button, curl, form, problemNotice, submitButton } from './widgets.js';

/** @typedef {import('../core/api.js').Call} Call */

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} question
 * @property {string} consequence
 * @property {Call | (() => Promise<Call>)} call
 * @property {boolean} [isDestructive]
 * @property {(reply: any) => void} [onDone]
 */

/** @type {{action: Action, attempt: Attempt, call?: Call, element?: HTMLDialogElement} | null} */
let asked = null;

/** @param {Action} action */
function ask(action) {
  /** @type {typeof asked} */
  const current = { action, attempt: new Attempt() };
  asked = current;
  return current.attempt.run(async () => {
    current.call = typeof action.call === 'function' ? await action.call() : action.call;
  });
}

/**
 * @param {Action} action
 * @param {'primary' | 'small'} [kind]
 */
export function actionButton(action, kind) {
  return button(action.label, () => ask(action), kind);
}

/** Closing the element before it leaves the page gives the focus back to the button that opened it. */
export function closeDialog() {
  if (asked && asked.element) asked.element.close();
  asked = null;
}

export function dialog() {
  const current = asked;
  if (!current) return null;
  const { action, attempt, call } = current;
  const close = () => asked === current && closeDialog();
  const confirm = () => call && attempt.run(async () => {
    const reply = await send(call);
    close();
    if (action.onDone) action.onDone(reply);
    else pollNow();
  });
  const mounted = (/** @type {HTMLDialogElement} */ element) => {
    current.element = element;
    element.showModal();
    /** @type {HTMLElement} */ (element.querySelector('footer button')).focus();
  };
  return h('dialog', { mounted, onclose: close, 'aria-labelledby': 'question' }, form(confirm,
    h('h2', { id: 'question' }, action.question),
    h('p.muted', action.consequence),
    call && curl(call),
    problemNotice(attempt.problem),
    h('footer.row', submitButton(action.label, attempt, action.isDestructive ? 'danger' : 'primary'),
      button('Back', close))));
}
