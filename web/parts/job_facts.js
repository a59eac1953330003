// What the list, the comparison and a job's own view all say about a job, and do to it.

import { address, get } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { currentSegments, go, href } from '../core/route.js';
import { pollNow } from '../core/poller.js';

/** The first of these that a job has stands for it. */
const MAIN_METRICS = ['auc', 'accuracy', 'deviance', 'quantile_loss', 'mase', 'rmse', 'loss'];
const RISING_METRICS = ['auc', 'accuracy', 'f1', 'r2', 'precision', 'recall', 'average_precision', 'balanced_accuracy'];

/** @param {Work} job */
export function hasEnded(job) {
  return job.state !== 'queued' && job.state !== 'running';
}

/** @param {Work} job */
export function jobName(job) {
  return job.name || job.id;
}

/** @param {ListedJob} job */
export function jobLink(job) {
  return h('a.name', { href: href(['jobs', job.id]) }, jobName(job));
}

/** @param {{state: JobState}} job */
export function stateBadge(job) {
  return h('span.badge.state', { class: job.state }, format.words(job.state));
}

/**
 * Why a queued job is not running.
 * @param {ListedJob} job
 */
export function waitingFor({ queue_position: position, allocations, sweep }) {
  if (position !== null) return `Position ${format.number(position)} in the queue`;
  const last = allocations[allocations.length - 1];
  if (sweep && (!last || last.state === 'completed')) return 'Waiting for its sweep’s next round';
  if (!last) return 'Being handed to Slurm';
  return `${format.words(last.state)} in Slurm${last.reason ? `: ${format.shorten(last.reason, 80)}` : ''}`;
}

/** @param {ListedJob} job */
export function tagLinks(job) {
  return job.tags.map(tag => h('a.badge', { href: href(['jobs'], { tag }) }, tag));
}

/**
 * "Binary · network → churned"
 * @param {Job} job
 */
export function purpose({ spec }) {
  const task = spec.task || 'federated'; // parties settle it only when they meet
  return `${spec.sequence ? 'Forecast' : format.words(task)} · ${spec.model.type} → ${targetNames(spec)}`;
}

/** @param {Spec} spec */
export function targetNames({ target }) {
  return [target].flat().join(', ');
}

/** @param {Job} job */
export function epochWord({ spec }) {
  return spec.federated && spec.federated.mode !== 'vertical' ? 'Round' : 'Epoch';
}

/** @param {Work} job */
export function elapsedSeconds({ started_at: start, finished_at: end }) {
  return start ? Math.max(0, (end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000 : null;
}

/**
 * The scores on the validation rows, or on the training rows if there are none.
 * @param {ListedJob} job
 * @returns {Scores}
 */
export function finalScores({ result }) {
  return (result && (result.validation || result.train)) || {};
}

/** @param {Scores} scores */
export function mainMetric(scores) {
  return MAIN_METRICS.find(metric => typeof scores[metric] === 'number');
}

/**
 * @param {string} metric
 * @param {number} score
 * @param {number} other
 */
export function isBetter(metric, score, other) {
  return RISING_METRICS.includes(metric) ? score > other : score < other;
}

/**
 * @param {ListedJob} job
 * @returns {import('./dialog.js').Action[]}
 */
export function jobActions(job) {
  const name = `“${format.shorten(jobName(job), 60)}”`;
  const stop = {
    label: 'Stop',
    question: `Stop ${name}?`,
    consequence: 'Training ends now, and the job succeeds with the model so far.',
    call: { method: 'POST', path: address(['v1', 'jobs', job.id, 'stop']) },
  };
  const cancel = {
    label: 'Cancel',
    question: `Cancel ${name}?`,
    consequence: 'The job ends with no model, and its work is thrown away.',
    call: { method: 'POST', path: address(['v1', 'jobs', job.id, 'cancel']) },
    isDestructive: true,
  };
  const runAgain = {
    label: 'Run again',
    question: `Run ${name} again?`,
    consequence: 'A new job is queued with the same resolved spec.',
    call: async () => ({ method: 'POST', path: 'v1/jobs', json: JSON.stringify((await get(['jobs', job.id])).spec) }),
    onDone: (/** @type {ListedJob} */ created) => go(['jobs', created.id]),
  };
  const remove = {
    label: 'Delete',
    question: `Delete ${name}?`,
    consequence: 'Its curves and checkpoints are removed, and so is its model unless it is published.',
    call: { method: 'DELETE', path: address(['v1', 'jobs', job.id]) },
    isDestructive: true,
    onDone: () => (currentSegments().includes(job.id) ? go(['jobs']) : pollNow()),
  };
  if (job.state === 'running') return [stop, cancel];
  return job.state === 'queued' ? [cancel] : [runAgain, remove];
}
