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

/**
 * The members of the blend, and then the candidates that it did without.
 * @param {ListedJob} job
 */
export function candidatesCard({ result }) {
  const members = (result && result.members) || [], candidates = (result && result.candidates) || [];
  const names = new Set([...members.map(member => member.candidate), ...candidates.map(({ name }) => name)]);
  const rows = [...names].map(name => {
    const member = members.find(each => each.candidate === name);
    const tried = candidates.find(each => each.name === name);
    const cell = member ? 'td.number' : 'td.number.muted';
    return h('tr', h('th', { scope: 'row' }, name), h(cell, `${Math.round(100 * (member ? member.weight : 0))}%`),
      candidates.length > 0 && h(cell, format.number(tried && tried.loss)));
  });
  const figures = candidates.length > 0 ? ['Weight', 'Loss alone'] : ['Weight'];
  return rows.length > 1 && card({ title: 'Blend', class: 'compact' },
    table('Blend', ['Candidate', numberHeadings(...figures)], rows),
    members.length > 1 &&
      h('small', `The scores are the blend's. The model's details are those of ${members[0].candidate}.`));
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
