// A job with folds or candidates trains in rounds, each with a model and curves of its own.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { mainMetric } from './job_facts.js';
import { card, numberHeadings, table } from './widgets.js';

/**
 * "smooth, fold 2"; empty in a job of one round.
 * @param {Round} round
 */
export function roundName({ candidate, fold, refit }) {
  return [candidate, fold && `fold ${fold}`, refit && 'refit'].filter(Boolean).join(', ');
}

/** @param {Metrics} metrics */
export function roundNames({ epochs }) {
  return [...new Set(epochs.map(roundName))];
}

/**
 * The metrics of the round with this name or, failing that, of the latest round of the chosen candidate.
 * @param {Metrics} metrics
 * @param {ListedJob['result']} result
 * @param {string} [wanted]
 * @returns {Metrics & Round}
 */
export function oneRound({ epochs, steps }, result, wanted) {
  const chosen = epochs.filter(({ candidate, refit }) => !result || (candidate === result.candidate && !refit));
  const round = epochs.find(epoch => roundName(epoch) === wanted) || chosen[chosen.length - 1] || steps[0] || {};
  const belongs = (/** @type {Round} */ item) => roundName(item) === roundName(round);
  const { candidate, fold, refit } = round;
  return { epochs: epochs.filter(belongs), steps: steps.filter(belongs), candidate, fold, refit };
}

/** @param {ListedJob} job */
export function candidatesCard({ result }) {
  const rows = ((result && result.candidates) || []).map(({ name, loss }) => {
    const isChosen = result && name === result.candidate;
    return h('tr', h('th', { scope: 'row' }, name, isChosen && [' ', h('span.badge', 'chosen')]),
      h(isChosen ? 'td.number' : 'td.number.muted', format.number(loss)));
  });
  return rows.length > 0 && card({ title: 'Candidates', class: 'compact' },
    table('Candidates', ['Network', numberHeadings('Held-out loss')], rows));
}

/** @param {ListedJob} job */
export function foldsCard({ result }) {
  if (!result || !result.folds) return null;
  const metric = mainMetric(result.validation || {}) || 'loss';
  const rows = result.folds.map(({ fold, rows: count, epochs, best_epoch: best, validation }) => h('tr',
    h('th', { scope: 'row' }, fold),
    [count, best || epochs, validation[metric]].map(value => h('td.number', format.number(value)))));
  return card({ title: 'Folds', class: 'compact' },
    table('Folds', ['Fold', numberHeadings('Rows', 'Epoch kept', format.metricName(metric))], rows));
}
