// A federated job: the state of each party or, in a simulation, how the shared model does there, round by round.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { href } from '../core/route.js';
import { chart, swatch } from './chart.js';
import { hasEnded, mainMetric } from './job_facts.js';
import { card, numberHeadings, table, unseenHeading } from './widgets.js';

/** As many as there are colours. */
const MOST_DRAWN = 8;

/** @param {number} index */
function colourOf(index) {
  return index < MOST_DRAWN ? `series-${index + 1}` : 'edge';
}

/**
 * The shared model's score on each party's held-out rows or, with none, the loss of each party's own training.
 * @param {Epoch[]} rounds
 * @param {Party[]} parties
 * @param {string} wanted
 * @param {boolean} isLogarithmic
 */
function partiesChart(rounds, parties, wanted, isLogarithmic) {
  const validates = parties.some(party => party.validation);
  const metric = validates ? wanted : 'loss';
  const series = parties.map((_, index) => ({
    label: `Party ${index + 1}`,
    colour: colourOf(index),
    points: rounds.flatMap(({ epoch, parties: all = [] }) => {
      const y = (all[index][validates ? 'validation' : 'train'] || {})[metric];
      return typeof y === 'number' ? [{ x: epoch, y }] : [];
    }),
  }));
  const yLabel = `${format.metricName(metric)}, ${validates ? 'validation' : 'training'}`;
  return chart({ xLabel: 'Round', yLabel, series, isLogarithmic }, series.slice(0, MOST_DRAWN));
}

/**
 * @param {Party[]} parties
 * @param {Scores} overall
 */
function partiesTable(parties, overall) {
  const metric = parties.some(party => party.validation) && mainMetric(overall);
  const rows = parties.map(({ dataset, rows: count, train, validation }, index) => h('tr',
    h('th', { scope: 'row' }, h('div.row.joined', swatch(colourOf(index)),
      h('a', { href: href(['datasets', dataset]) }, `Party ${index + 1}`))),
    [count, train.loss, ...(metric ? [validation && validation[metric]] : [])]
      .map(value => h('td.number', format.number(value)))));
  const titles = ['Rows', 'Training loss', ...(metric ? [format.metricName(metric)] : [])];
  return table('Parties', ['Party', numberHeadings(...titles)], rows);
}

/** @param {Spec} spec */
function methodOf({ federated, regularization }) {
  if (federated.mode === 'vertical') return `Vertical, by “${federated.key}”`;
  const isProximal = Boolean(regularization && regularization.proximal && regularization.proximal.mu);
  const epochs = format.plural(federated.local_epochs, 'local epoch');
  return [isProximal ? 'FedProx' : 'FedAvg', epochs, federated.aggregation].filter(Boolean).join(', ');
}

/** @type {Record<string, string>} */
const TONES = { working: 'running', ready: 'succeeded', down: 'failed' };

/**
 * Of a job whose parties are other services.
 * @param {Job} job
 */
export function linksCard(job) {
  /** @type {{url?: string}[]} */
  const links = job.spec.federated ? job.spec.federated.parties : [];
  if (!links.some(link => link.url)) return null;
  const states = (job.state === 'running' && job.progress.parties) || [];
  const rows = links.map(({ url }, index) => {
    const { state, detail } = states[index] || { state: hasEnded(job) ? 'ended' : 'not_called_yet', detail: '' };
    return h('tr', h('th', { scope: 'row' }, url),
      h('td', h('span.badge.state', { class: TONES[state] }, format.words(state))), h('td.muted', detail));
  });
  const shared = job.result && job.result.shared_rows;
  return card({ title: 'Parties', tools: h('span.muted', methodOf(job.spec)), class: 'compact' },
    table('Parties', ['Party', 'State', unseenHeading('Reason')], rows),
    typeof shared === 'number' && h('p.muted', `They all have ${format.plural(shared, 'key')} of this job’s data.`));
}

/**
 * @param {Job} job
 * @param {Metrics} metrics
 * @param {string} metric of the curves
 * @param {boolean} isLogarithmic
 */
export function partiesCards({ spec, result }, { epochs }, metric, isLogarithmic) {
  const latest = result || epochs[epochs.length - 1];
  if (!latest || !latest.parties) return null;
  return h('div.split',
    card({ title: 'By party', tools: h('span.muted', 'A simulation: this service holds all the data') },
      epochs.length > 0 ? partiesChart(epochs, latest.parties, metric, isLogarithmic)
        : h('p.placeholder', 'No round was finished.')),
    card({ title: 'Parties', tools: h('span.muted', methodOf(spec)), class: 'compact' },
      partiesTable(latest.parties, latest.validation || {})));
}
