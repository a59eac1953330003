// A job's metrics as charts.

import { get, getIfPresent } from '../core/api.js';
import { h, memoize } from '../core/dom.js';
import * as format from '../core/format.js';
import { valueAt } from '../core/json.js';
import { parameter, setParameters } from '../core/route.js';
import { chart } from './chart.js';
import { epochWord, hasEnded, isBetter } from './job_facts.js';
import { oneRound, roundName, roundNames } from './rounds.js';
import { card, checkbox, select } from './widgets.js';

/** @typedef {import('./chart.js').Point} Point */

/** About one for each pixel. */
const MOST_POINTS = 800;

/**
 * @param {string} id of a job
 * @returns {Promise<Metrics>}
 */
export function loadMetrics(id) {
  return get(['jobs', id, 'metrics'], { points: MOST_POINTS, epoch_points: MOST_POINTS });
}

/**
 * Without the steps, and of several rounds only the last; null if the job is gone.
 * @param {string} id
 * @returns {Promise<Metrics | null>}
 */
export async function loadEpochs(id) {
  const metrics = await getIfPresent(['jobs', id, 'metrics'], { points: 1, epoch_points: MOST_POINTS });
  return metrics && oneRound(metrics, null);
}

/**
 * @param {Epoch[]} epochs
 * @param {'train' | 'validation'} rows
 * @param {string} metric
 * @returns {Point[]}
 */
export function epochPoints(epochs, rows, metric) {
  return epochs.flatMap(epoch => {
    const y = (epoch[rows] || {})[metric];
    return typeof y === 'number' ? [{ x: epoch.epoch, y }] : [];
  });
}

/**
 * The metric that the address asks for, if these histories have it, and the controls that change it and the scale.
 * @param {Metrics[]} histories
 */
export function curveSettings(histories, usual = 'loss') {
  const measured = histories.flatMap(({ epochs }) => epochs.slice(-1))
    .flatMap(epoch => Object.keys({ ...epoch.train, ...epoch.validation }));
  const metrics = [...new Set(['loss', usual, ...measured])];
  const metric = metrics.includes(parameter('metric')) ? parameter('metric') : usual;
  const isLogarithmic = parameter('scale') === 'log';
  const tools = [
    h('label.check', checkbox(isLogarithmic, on => setParameters({ scale: on ? 'log' : null })), 'Log scale'),
    select(metric, metrics.map(name => [name, format.metricName(name)]), name => setParameters({ metric: name }),
      { 'aria-label': 'Metric' }),
  ];
  return { metric, isLogarithmic, tools };
}

/**
 * The engine's choice once there is one, and until then the best so far by the metric that it will go by.
 * @param {Job} job
 * @param {Epoch[]} epochs
 */
function bestEpoch(job, epochs) {
  const { result } = job;
  if (result && result.best_epoch && epochs.every(epoch => epoch.candidate === result.candidate && !epoch.refit)) {
    return result.best_epoch;
  }
  const metric = valueAt(job.spec, ['training', 'early_stopping', 'metric']) || 'loss';
  const points = epochPoints(epochs, 'validation', metric);
  if (points.length < 2) return null;
  return points.reduce((best, point) => (isBetter(metric, point.y, best.y) ? point : best)).x;
}

/**
 * @param {Step[]} steps
 * @param {'loss' | 'learning_rate'} member
 * @returns {Point[]}
 */
function stepPoints(steps, member) {
  return steps.flatMap(({ step, [member]: y }) => (typeof y === 'number' ? [{ x: step, y }] : []));
}

/**
 * @param {Job} job
 * @param {Metrics} metrics
 * @param {Scores | null} baseline
 * @param {string} metric
 * @param {boolean} isLogarithmic
 */
function trainingChart(job, { epochs, steps }, baseline, metric, isLogarithmic) {
  // One long epoch is no curve, but its steps are.
  const isBySteps = metric === 'loss' && epochs.length < 3 && steps.length > epochs.length;
  const train = isBySteps ? stepPoints(steps, 'loss') : epochPoints(epochs, 'train', metric);
  const validation = epochPoints(epochs, 'validation', metric);
  if (isBySteps) validation.forEach((point, index) => (point.x = epochs[index].step));
  /** @type {import('./chart.js').Series[]} */
  const series = [
    { label: 'Training', colour: 'series-1', points: train },
    { label: 'Validation', colour: 'series-2', points: validation },
  ].filter(({ points }) => points.length > 0);
  if (series.length === 0) {
    return h('p.placeholder', hasEnded(job) ? 'Nothing was measured.' : 'The curves start with the first steps.');
  }

  const { points } = series[0];
  const room = hasEnded(job) || isBySteps ? 0 : Math.min(job.progress.epochs, 10);
  const xEnd = Math.max(points[points.length - 1].x, room);
  const y = baseline && baseline[metric];
  if (typeof y === 'number') {
    const ends = [{ x: points[0].x, y }, { x: xEnd, y }];
    series.push({ label: 'Baseline', colour: 'muted', style: 'guide', points: ends });
  }
  const best = isBySteps ? null : bestEpoch(job, epochs);
  const marks = best ? [{ x: best, label: `Best ${epochWord(job).toLowerCase()} ${best}` }] : [];
  const labels = { xLabel: isBySteps ? 'Step' : epochWord(job), yLabel: format.metricName(metric) };
  return chart({ ...labels, series, marks, isLogarithmic, xEnd });
}

/**
 * A restart is a rise that follows a fall; the rise of a warm-up follows none.
 * @param {Point[]} rates
 */
function findRestarts(rates) {
  return rates.slice(2).filter((rate, index) => rates[index + 1].y < Math.min(rates[index].y, rate.y));
}

/**
 * @param {Metrics} metrics
 * @param {boolean} canRestart
 */
function rateCard({ steps }, canRestart) {
  const points = stepPoints(steps, 'learning_rate');
  if (points.length < 2) return null;
  if (points.every(point => point.y === points[0].y)) {
    return card({ title: 'Learning rate', tools: h('span.muted', `Constant at ${format.number(points[0].y, 3)}`) });
  }
  const marks = canRestart ? findRestarts(points).map(({ x }) => ({ x })) : [];
  const note = marks.length > 0 && format.plural(marks.length, 'restart');
  const series = [{ label: 'Learning rate', colour: 'series-3', points }];
  return card({ title: 'Learning rate', tools: h('span.muted', note), class: 'short' },
    chart({ xLabel: 'Step', yLabel: 'Rate', series, marks }));
}

/** Makes the two cards of one job's view, which are drawn again only when there is news. */
export function createCurves() {
  const drawTraining = memoize(trainingChart);
  const drawRate = memoize(rateCard);
  const pickRound = memoize(oneRound);
  /**
   * @param {Job} job
   * @param {Metrics} all
   * @param {Scores | null} baseline
   */
  return (job, all, baseline) => {
    const metrics = pickRound(all, job.result, parameter('round'));
    const { metric, isLogarithmic, tools } = curveSettings([metrics]);
    const rounds = roundNames(all);
    if (rounds.length > 1) {
      tools.push(select(roundName(metrics), rounds.map(name => [name, name]), round => setParameters({ round }),
        { 'aria-label': 'Round' }));
    }
    const canRestart = Boolean(valueAt(job.spec, ['schedule', 'cosine', 'autorestart'])) && !job.spec.federated;
    return {
      training: card({ title: 'Curves', tools }, drawTraining(job, metrics, baseline, metric, isLogarithmic)),
      // L-BFGS searches for each step's length.
      rate: valueAt(job.spec, ['optimizer', 'type']) !== 'lbfgs' && drawRate(metrics, canRestart),
    };
  };
}
