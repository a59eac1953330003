// The small pieces that every view is made of.

import { curlCommand } from '../core/curl.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { hrefWith, parameter } from '../core/route.js';

/**
 * @param {Child} title
 * @param {Child} subtitle
 * @param {Child[]} actions
 */
export function heading(title, subtitle, ...actions) {
  return h('header.heading', h('div', h('h1', title), subtitle && h('p.muted', subtitle)), h('div.row', actions));
}

/**
 * @param {{title: string, tools?: Child, class?: string}} options
 * @param {Child[]} content
 */
export function card({ title, tools, class: classes }, ...content) {
  return h('section.card', { 'aria-label': title, class: classes },
    h('header', h('h2', title), tools && h('div.row', tools)), content);
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {'primary' | 'danger' | 'small'} [kind]
 */
export function button(label, onclick, kind) {
  return h('button.button', { type: 'button', class: kind, onclick }, label);
}

/**
 * It is never disabled, as that would drop the focus; an Attempt ignores a second press.
 * @param {string} label
 * @param {import('../core/api.js').Attempt} attempt
 */
export function submitButton(label, attempt, kind = 'primary') {
  return h('button.button', { class: kind, 'aria-busy': attempt.isBusy }, label);
}

/**
 * @param {() => unknown} onSubmit
 * @param {Child[]} content
 */
export function form(onSubmit, ...content) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    return onSubmit();
  };
  return h('form.stack', { onsubmit }, content);
}

/**
 * @param {string} value
 * @param {(value: string) => unknown} onChange
 * @param {import('../core/dom.js').Attributes} [attributes]
 */
export function textInput(value, onChange, attributes) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ event) => onChange(event.target.value);
  return h('input', { value, oninput, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes });
}

/**
 * @param {string} value
 * @param {[string, string][]} options values with their labels
 * @param {(value: string) => unknown} onChange
 * @param {import('../core/dom.js').Attributes} [attributes]
 */
export function select(value, options, onChange, attributes) {
  const onchange = (/** @type {{target: HTMLSelectElement}} */ event) => onChange(event.target.value);
  return h('select', { value, onchange, ...attributes },
    options.map(([option, label]) => h('option', { key: option, value: option }, label)));
}

/**
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} onChange
 * @param {import('../core/dom.js').Attributes} [attributes]
 */
export function checkbox(checked, onChange, attributes) {
  const onchange = (/** @type {{target: HTMLInputElement}} */ event) => onChange(event.target.checked);
  return h('input', { type: 'checkbox', checked, onchange, ...attributes });
}

/**
 * @param {string} label
 * @param {Child} control
 * @param {string[]} errors
 */
export function field(label, control, errors = []) {
  return h('label.field', h('span', label), control, errors.map(error => h('small.error-text', error)));
}

/**
 * A choice of one among a few.
 * @param {string} label
 * @param {string} value
 * @param {[string, string][]} options
 * @param {(value: string) => unknown} onChange
 */
export function segments(label, value, options, onChange) {
  return h('div.segments', { role: 'group', 'aria-label': label }, options.map(([option, text]) =>
    h('button', { type: 'button', 'aria-pressed': option === value, onclick: () => onChange(option) }, text)));
}

/**
 * @param {string} label
 * @param {(files: File[]) => unknown} onFiles
 */
export function fileButton(label, onFiles, multiple = false) {
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    const files = [...(target.files || [])];
    target.value = ''; // so that the same file can be chosen again
    return files.length > 0 && onFiles(files);
  };
  return h('label.button', label, h('input.unseen', { type: 'file', multiple, onchange }));
}

/**
 * @param {string} label
 * @param {Child[]} headings a text stands for a plain heading
 * @param {Child} rows
 */
export function table(label, headings, rows) {
  const cells = headings.map(cell => (typeof cell === 'string' ? h('th', cell) : cell));
  return h('div.scroller', h('table', { 'aria-label': label }, h('thead', h('tr', cells)), h('tbody', rows)));
}

/** @param {string[]} titles of columns of numbers */
export function numberHeadings(...titles) {
  return titles.map(title => h('th.number', title));
}

/** @param {string} title for screen readers only */
export function unseenHeading(title) {
  return h('th', h('span.unseen', title));
}

/**
 * @param {number} fraction
 * @param {string} label
 */
export function progressBar(fraction, label) {
  const values = { role: 'progressbar', 'aria-label': label, 'aria-valuenow': Math.floor(fraction * 100) };
  return h('div.progress', values, h('div', { style: { width: `${fraction * 100}%` } }));
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 */
export function tile(label, value, note) {
  return h('div.tile', h('dt', label), h('dd', value), h('dd.note', note));
}

/**
 * @param {'warning' | 'error' | 'success'} kind
 * @param {string} title
 * @param {Child[]} content
 */
export function notice(kind, title, ...content) {
  return h('div.notice', { class: kind, role: kind === 'error' ? 'alert' : 'status' },
    h('strong', title), h('div', content));
}

/** @param {Warning[]} warnings */
export function warningList(warnings) {
  const notices = warnings.map(({ code, detail }) => notice('warning', format.words(code), detail));
  const rest = notices.length > 4 ? notices.splice(3) : [];
  return notices.length > 0 && h('div.stack.tight', notices, rest.length > 0 &&
    h('details', h('summary', format.plural(rest.length, 'more warning')), h('div.stack.tight', rest)));
}

/** @param {import('../core/api.js').Problem | null} problem */
export function problemNotice(problem) {
  if (!problem) return null;
  const mistakes = problem.mistakes.map(({ pointer, detail }) => h('li', h('code', pointer), ' ', detail));
  return notice('error', 'That did not work', mistakes.length > 0 ? h('ul', mistakes) : problem.message);
}

/** @param {string} text */
export function copyButton(text) {
  const onclick = async (/** @type {{target: HTMLElement}} */ { target }) => {
    try {
      await navigator.clipboard.writeText(text);
      target.dataset.done = 'Copied';
    } catch (error) {
      // A page on plain HTTP has no clipboard, unless it is on this machine.
      const selection = getSelection();
      if (selection && target.previousSibling) selection.selectAllChildren(target.previousSibling);
      target.dataset.done = 'Selected';
    }
    setTimeout(() => delete target.dataset.done, 1500);
  };
  return h('button.button.small.copy', { type: 'button', onclick }, 'Copy');
}

/** @param {import('../core/api.js').Call} call */
export function curl(call) {
  const text = curlCommand(call);
  return h('div.command', h('pre', { 'aria-label': 'The same with curl' }, text), copyButton(text));
}

/** @param {string} time */
export function timeAgo(time) {
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, format.ago(time));
}

/**
 * Links through a list by its cursor, which is the parameter "after".
 * @param {Page<unknown>} page
 */
export function pager(page) {
  return Boolean(parameter('after') || page.next) && h('nav.row.pager', { 'aria-label': 'Pages' },
    parameter('after') && h('a.button', { href: hrefWith({ after: null }) }, 'Newest'),
    page.next && h('a.button', { href: hrefWith({ after: page.next }) }, 'Older'));
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
export function emptyState(title, ...content) {
  return h('div.empty', h('h2', title), content.map(item => h('p', item)));
}
