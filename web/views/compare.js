// Several jobs side by side: their curves laid over each other, their scores, and the settings that differ.

import { get, getIfPresent } from '../core/api.js';
import { h, memoize } from '../core/dom.js';
import * as format from '../core/format.js';
import { differences } from '../core/json.js';
import { href, parameter, setParameters } from '../core/route.js';
import { chart, swatch } from '../parts/chart.js';
import { curveSettings, epochPoints, loadMetrics } from '../parts/curves.js';
import { elapsedSeconds, hasEnded, isBetter, jobLink, jobName, stateBadge, targetNames } from '../parts/job_facts.js';
import { oneRound } from '../parts/rounds.js';
import { card, emptyState, heading, notice, segments, select, table } from '../parts/widgets.js';

/** As many as there are colours to tell apart. */
export const MOST_COMPARED = 8;

/** @typedef {{job: Job, metrics: Metrics}} Entry */

function chosenIds() {
  return [...new Set(parameter('jobs').split(',').filter(Boolean))].slice(0, MOST_COMPARED);
}

/** @param {string[]} ids */
function choose(ids) {
  setParameters({ jobs: ids.join(',') });
}

/**
 * @param {Entry[]} entries
 * @param {string} metric
 * @param {string} rows "train", "validation", or empty for both
 * @param {boolean} isLogarithmic
 */
function overlay(entries, metric, rows, isLogarithmic) {
  /** @type {import('../parts/chart.js').Series[][]} */
  const curves = entries.map(({ job, metrics }, index) => {
    const [label, colour] = [format.shorten(jobName(job), 40), `series-${index + 1}`];
    const validation = rows === 'train' ? [] : epochPoints(metrics.epochs, 'validation', metric);
    const train = rows === 'validation' ? [] : epochPoints(metrics.epochs, 'train', metric);
    return [
      { label, colour, points: validation },
      rows ? { label, colour, points: train } : { label: `${label}, training`, colour, points: train, style: 'dashes' },
    ];
  });
  const series = curves.flat().filter(({ points }) => points.length > 0);
  if (series.length === 0) return h('p.placeholder', 'None of these jobs has measured this.');
  /** @type {import('../parts/chart.js').Series[]} */
  const legend = curves.map(([first]) => first);
  if (!rows) legend.push({ label: 'Training', colour: 'muted', points: [], style: 'dashes' });
  return chart({ xLabel: 'Epoch', yLabel: format.metricName(metric), series, isLogarithmic }, legend);
}

/**
 * @param {string} title
 * @param {Child[]} cells
 */
function row(title, cells) {
  return h('tr', h('th', { scope: 'row' }, title), cells.map(cell => h('td', cell)));
}

/**
 * @param {Job[]} jobs
 * @param {(spec: Spec) => unknown} pick
 */
function agreeOn(jobs, pick) {
  return new Set(jobs.map(({ spec }) => JSON.stringify(pick(spec)))).size < 2;
}

/**
 * What decides the validation rows.
 * @param {Spec} spec
 */
function heldOut({ dataset, validation, seed }) {
  return validation.dataset || [dataset, validation, validation.shuffle && !validation.time_column && seed];
}

/** @param {Job[]} jobs */
function caveat(jobs) {
  if (!agreeOn(jobs, targetNames)) return notice('warning', 'Other targets', 'These jobs predict different columns.');
  return !agreeOn(jobs, heldOut) && notice('warning', 'Other rows',
    'These jobs differ in their dataset, validation or seed, so a better score may only mean easier rows.');
}

/** @param {Job[]} jobs */
function scoreRows(jobs) {
  const areRivals = agreeOn(jobs, targetNames);
  const scores = jobs.map(job => (job.result && job.result.validation) || {});
  return [...new Set(scores.flatMap(Object.keys))].map(metric => {
    const values = scores.flatMap(({ [metric]: value }) => (typeof value === 'number' ? [value] : []));
    const best = areRivals && values.length > 1 &&
      values.reduce((one, other) => (isBetter(metric, other, one) ? other : one));
    return row(format.metricName(metric), scores.map(({ [metric]: value }) =>
      h(value === best ? 'strong.best' : 'span', format.number(value))));
  });
}

/** @param {Job[]} jobs */
function differenceRows(jobs) {
  return differences(jobs.map(job => ({ ...job.spec, name: null }))).map(([pointer, values]) =>
    row(pointer.slice(1), values.map(value => h('code', { title: JSON.stringify(value) }, format.brief(value)))));
}

/** @param {Entry[]} entries */
function comparison(entries) {
  const jobs = entries.map(({ job }) => job);
  const headings = jobs.map((job, index) => h('th', { key: job.id }, h('div.row.joined', swatch(`series-${index + 1}`),
    jobLink(job), h('button.remove', {
      'aria-label': `Remove ${jobName(job)}`, onclick: () => choose(chosenIds().filter(id => id !== job.id)),
    }, '×'))));
  const section = (/** @type {string} */ title) => h('tr.section', h('th', { colspan: jobs.length + 1 }, title));
  const [scores, settings] = [scoreRows(jobs), differenceRows(jobs)];
  return h('section.card.flush.comparison', table('Comparison', ['Job', headings], [
    row('State', jobs.map(stateBadge)),
    row('Epochs', jobs.map(job => format.number(job.result ? job.result.epochs : job.progress.epoch))),
    row('Time', jobs.map(job => format.duration(elapsedSeconds(job)))),
    scores.length > 0 && [section('Validation scores'), scores],
    jobs.length > 1 && [section(settings.length > 0 ? 'Settings that differ' : 'No setting differs'), settings],
  ]));
}

/** @returns {import('../core/route.js').View} */
export function compareView() {
  const drawOverlay = memoize(overlay);
  const drawComparison = memoize(comparison);
  /** @type {Entry[]} */
  let entries = [];
  /** @type {string[]} */
  let missing = [];
  /** @type {ListedJob[]} */
  let recent = [];

  /** @param {string} id */
  async function loadEntry(id) {
    const known = entries.find(({ job }) => job.id === id);
    if (known && hasEnded(known.job)) return known;
    const job = missing.includes(id) ? null : await getIfPresent(['jobs', id]);
    return job && { job, metrics: oneRound(await loadMetrics(id), job.result) };
  }

  async function load() {
    const ids = chosenIds();
    const [page, ...loaded] = await Promise.all([get(['jobs'], { limit: 30, spec: 'false' }), ...ids.map(loadEntry)]);
    recent = page.data;
    missing = ids.filter((id, index) => !loaded[index]);
    const found = loaded.filter(Boolean);
    if (found.length !== entries.length || found.some((entry, index) => entry !== entries[index])) entries = found;
    return !entries.every(({ job }) => hasEnded(job));
  }

  function adder() {
    const ids = chosenIds();
    /** @type {[string, string][]} */
    const options = recent.filter(job => !ids.includes(job.id)).map(job => [job.id, format.shorten(jobName(job), 40)]);
    return ids.length < MOST_COMPARED && options.length > 0 &&
      select('', [['', 'Add a recent job…'], ...options], id => choose([...ids, id]), { 'aria-label': 'Add a job' });
  }

  function render() {
    const { metric, isLogarithmic, tools } = curveSettings(entries.map(({ metrics }) => metrics));
    const rows = parameter('rows');
    const rowChoice = segments('Rows', rows, [['', 'Both'], ['validation', 'Validation'], ['train', 'Training']],
      choice => setParameters({ rows: choice }));
    return [
      heading('Compare', entries.length > 0 && format.plural(entries.length, 'job'), adder()),
      missing.length > 0 && notice('warning', 'No such job', missing.join(', ')),
      caveat(entries.map(({ job }) => job)),
      entries.length > 0
        ? [card({ title: 'Curves', tools: [tools, rowChoice], class: 'large' },
          drawOverlay(entries, metric, rows, isLogarithmic)), drawComparison(entries)]
        : h('section.card', emptyState('Nothing to compare yet',
          ['Add jobs above, or tick them in ', h('a', { href: href(['jobs']) }, 'the list'), '.'])),
    ];
  }

  return { title: () => 'Compare', load, render };
}
