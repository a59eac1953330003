// One job: its progress, curves and layers, and then its model.

import { get, getIfPresent } from '../core/api.js';
import { h, memoize } from '../core/dom.js';
import * as format from '../core/format.js';
import { href } from '../core/route.js';
import { createCurves, curveSettings, loadMetrics } from '../parts/curves.js';
import { actionButton } from '../parts/dialog.js';
import { createCoefficients, importanceCard, lengthscalesCard, validationCard } from '../parts/findings.js';
import { valueTitles } from '../parts/forecast.js';
import {
  elapsedSeconds, epochWord, hasEnded, jobActions, jobName, mainMetric, purpose, stateBadge, tagLinks, waitingFor,
} from '../parts/job_facts.js';
import { layersCard } from '../parts/layers.js';
import { createModelTools } from '../parts/model_tools.js';
import { linksCard, partiesCards } from '../parts/parties.js';
import { createReview } from '../parts/review.js';
import { candidatesCard, foldsCard, roundName } from '../parts/rounds.js';
import { specListing } from '../parts/spec_text.js';
import { treesCard } from '../parts/trees.js';
import {
  card, heading, notice, numberHeadings, progressBar, table, tile, timeAgo, warningList,
} from '../parts/widgets.js';

/** @type {Record<string, string>} */
const STOP_REASONS = {
  epochs: 'all that were planned',
  converged: 'it converged',
  early_stopping: 'it stopped improving',
  time_limit: 'its time was up',
  stopped: 'it was told to stop',
};

/**
 * The final scores or, until there are any, the last epoch's.
 * @param {Job} job
 * @param {Metrics} metrics
 * @param {Summary} summary
 */
function scoresOf(job, { epochs }, summary) {
  const { train, validation } = job.result || epochs[epochs.length - 1] || { train: { loss: job.progress.loss } };
  const baseline = (job.result || summary).baseline || null;
  const { standard_error: errors, uncorrected, copies_kept_together: isRegrouped } = job.result || {};
  return {
    train: train || {},
    validation: validation && mainMetric(validation) ? validation : null,
    errors: errors || {},
    uncorrected,
    isRegrouped,
    baseline,
  };
}

/** @param {Job} job */
function workforce({ spec: { threads, distributed } }) {
  const ranks = distributed && distributed.ranks > 1 ? `${format.plural(distributed.ranks, 'rank')} of ` : '';
  return ranks + format.plural(threads || 1, 'thread');
}

/**
 * @param {Job} job
 * @param {ReturnType<typeof scoresOf>} scores
 */
function tiles(job, { train, validation, errors, baseline }) {
  const { fraction, epoch, epochs, step, eta_seconds: left, samples_per_second: speed } = job.progress;
  const scores = validation || train;
  const metric = mainMetric(scores) || 'loss';
  const notes = [typeof errors[metric] === 'number' && `± ${format.number(errors[metric], 2)}`,
    baseline && metric in baseline && `baseline ${format.number(baseline[metric])}`];
  const unit = epochWord(job);
  const took = format.duration(elapsedSeconds(job));
  return h('section.card.overview', { 'aria-label': 'Progress' },
    h('dl.tiles',
      tile(`${format.metricName(metric)}, ${validation ? 'validation' : 'training'}`, format.number(scores[metric]),
        notes.filter(Boolean).join(' · ')),
      job.result
        ? tile(`${unit}s`, format.number(job.result.epochs), STOP_REASONS[job.result.stop_reason])
        : tile(unit, epochs > 0 ? `${format.number(epoch)} of ${format.number(epochs)}` : format.ABSENT,
          roundName(job.progress) || format.plural(step, 'step')),
      job.state === 'queued' && (job.queue_position === null ? tile('Waiting', format.ABSENT, waitingFor(job))
        : tile('Position in the queue', format.number(job.queue_position))),
      job.state === 'running' && tile('Time left', format.duration(left), `${took} so far`),
      hasEnded(job) && tile('Took', took, job.finished_at && ['ended ', timeAgo(job.finished_at)]),
      tile('Rows a second', speed ? format.compact(speed) : format.ABSENT,
        `${job.device} · ${workforce(job)}`)),
    !hasEnded(job) && progressBar(fraction, 'Progress'));
}

/**
 * The mean's R² is 0, and comes as -8.9e-16.
 * @param {string} metric
 * @param {number | null} score
 */
function withoutRounding(metric, score) {
  return metric === 'r2' && score && Math.abs(score) < 1e-9 ? 0 : score;
}

/** @param {ReturnType<typeof scoresOf>} scores */
function scoresCard({ train, validation, errors, uncorrected, isRegrouped, baseline }) {
  const known = Object.keys(errors).length > 0 ? errors : null;
  const columns = Object.entries({ Training: train, Validation: validation, '±': known, Baseline: baseline })
    .flatMap(([title, scores]) => (scores ? [{ title, scores }] : []));
  const rows = Object.keys({ ...train, ...validation }).map(metric => h('tr',
    h('th', { scope: 'row' }, format.metricName(metric)),
    columns.map(({ scores }) => h(scores === validation ? 'td.number' : 'td.number.muted',
      format.number(withoutRounding(metric, scores[metric]))))));
  return card({ title: 'Scores', class: 'compact' },
    table('Scores', ['Metric', numberHeadings(...columns.map(({ title }) => title))], rows),
    known && h('p.muted', '± is one standard error of the validation score.',
      uncorrected && ' That is corrected for what was chosen on those rows, so it can differ from the curves.',
      isRegrouped && ' It comes from a further pass that keeps the copies of a row together.'));
}

/** @param {Job} job */
function allocationsCard({ allocations }) {
  const rows = allocations.map(({ id, state, nodes, reason }) =>
    h('tr', [id, format.words(state), nodes, reason].map(cell => h('td', format.brief(cell)))));
  return rows.length > 0 &&
    card({ title: 'In Slurm', class: 'compact' }, table('In Slurm', ['Job', 'State', 'Nodes', 'Reason'], rows));
}

/**
 * @param {Job} job
 * @param {Model | null} model
 */
function outputNames({ spec: { target, sequence } }, model) {
  return (model && model.classes) || (sequence ? valueTitles(target, sequence) : [target].flat());
}

/** @param {Publication} publication */
function publicationNotice({ name, version, score, previous_score: previous, detail }) {
  const scores = previous !== null &&
    `It scored ${format.number(score)}, and the live version of “${name}” scored ${format.number(previous)}.`;
  const text = [scores, detail && `${detail[0].toUpperCase()}${detail.slice(1)}.`].filter(Boolean).join(' ');
  if (version === null) return notice('warning', 'Not published', text);
  return text && notice('success', `Published as version ${version}`, text);
}

/** @param {Job} job */
function notices(job) {
  const publication = job.result && job.result.publish;
  return [
    job.error && notice('error', `The job failed: ${format.words(job.error.code).toLowerCase()}`, job.error.detail),
    job.attempts > 1 && !job.sweep && notice('warning', 'Resumed',
      `Training was interrupted ${format.plural(job.attempts - 1, 'time')}, and went on from its last checkpoint.`),
    job.result && job.result.refit && notice('success', 'Refitted',
      `Once it was scored, the model was trained again on all ${format.plural(job.result.refit.rows, 'row')}.`),
    publication && publicationNotice(publication),
    warningList(job.warnings),
  ];
}

/**
 * @param {string} id
 * @returns {import('../core/route.js').View}
 */
export function jobView(id) {
  const curves = createCurves();
  const coefficientsCard = createCoefficients();
  const drawLayers = memoize(layersCard);
  const drawTrees = memoize(treesCard);
  const drawValidation = memoize(validationCard);
  const drawParties = memoize(partiesCards);
  const drawSpec = memoize(specListing);
  /** @type {Job} */
  let job;
  /** @type {Metrics} */
  let metrics;
  /** @type {Summary} */
  let summary;
  /** @type {Model | null} */
  let model = null;
  /** @type {Awaited<ReturnType<typeof createModelTools>> | undefined} */
  let modelTools;
  /** @type {Awaited<ReturnType<typeof createReview>> | undefined} */
  let review;

  async function load() {
    /** @type {Job} */
    const latest = await get(['jobs', id]);
    // The job is read first, so that what follows is complete if it has ended; and then nothing of it changes.
    if (!job || latest.state !== job.state || latest.state === 'running') {
      [metrics, summary] = await Promise.all([loadMetrics(id), get(['jobs', id, 'summary'])]);
    }
    if (!job || !hasEnded(job)) job = latest;
    model = latest.model ? await getIfPresent(['models', latest.model]) : null;
    if (model && !modelTools) modelTools = await createModelTools(id, job);
    if (model && !review && job.result && job.result.held_out_predictions) review = await createReview(job, model);
    return !hasEnded(job);
  }

  function render() {
    const scores = scoresOf(job, metrics, summary);
    const { training, rate } = curves(job, metrics, scores.baseline);
    const { metric, isLogarithmic } = curveSettings([metrics]);
    const importance = job.result && job.result.importance;
    const tools = model && modelTools && modelTools(model);
    const trial = tools && tools.trial;
    const isForecast = Boolean(job.spec.sequence);
    const dataLink = job.dataset && [h('a', { href: href(['datasets', job.dataset]) }, 'its data'), ' · '];
    const sweepLink = job.sweep && [h('a', { href: href(['sweeps', job.sweep]) }, 'its sweep'), ' · '];
    return [
      heading([jobName(job), stateBadge(job), tagLinks(job)],
        [purpose(job), ' · ', dataLink, sweepLink, h('code', job.id)],
        h('a.button', { href: href(['compare'], { jobs: id }) }, 'Compare'),
        h('a.button', { href: href(['jobs', id, 'copy']) }, 'Edit a copy'),
        jobActions(job).map(action => actionButton(action))),
      notices(job),
      tiles(job, scores),
      linksCard(job),
      isForecast && trial,
      h('div.split', training, h('div.stack', rate, scoresCard(scores))),
      drawParties(job, metrics, metric, isLogarithmic),
      review && review.curves(),
      h('div.columns', drawValidation(summary, Boolean(review)), review && review.misses(),
        importance && importance.length > 0 && importanceCard(importance),
        candidatesCard(job), foldsCard(job), summary.lengthscales && lengthscalesCard(summary.lengthscales),
        drawTrees(summary), coefficientsCard(summary, outputNames(job, model)), !isForecast && trial),
      tools && tools.delivery,
      allocationsCard(job),
      summary.layers.length > 0 && drawLayers(summary),
      card({ title: 'Resolved spec', tools: h('span.muted', 'Every default and automatic choice, written out') },
        drawSpec(job.spec)),
    ];
  }

  const title = () => (job.state === 'running' ? `${Math.floor(job.progress.fraction * 100)}% ` : '') + jobName(job);
  return { title, load, render };
}
