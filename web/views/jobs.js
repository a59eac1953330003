// The jobs, a page at a time. The service filters and searches, so their number does not matter.

import { get, getIfPresent } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { href, hrefWith, parameter, setParameters } from '../core/route.js';
import { actionButton } from '../parts/dialog.js';
import {
  elapsedSeconds, finalScores, hasEnded, jobActions, jobLink, jobName, mainMetric, stateBadge, tagLinks, targetNames,
  waitingFor,
} from '../parts/job_facts.js';
import {
  button, checkbox, emptyState, heading, pager, progressBar, segments, table, textInput, timeAgo, unseenHeading,
} from '../parts/widgets.js';
import { MOST_COMPARED } from './compare.js';
import { createWelcome } from './welcome.js';

const PAGE_SIZE = 50;
/** @type {JobState[]} */
const STATES = ['running', 'queued', 'succeeded', 'failed', 'cancelled'];

/**
 * The ids to compare. They outlive the view, so that one can look at a job and come back.
 * @type {Set<string>}
 */
const selected = new Set();

/**
 * What each job with no name predicts, by its id. The list is polled without the specs, so each is asked for once.
 * @type {Map<string, string>}
 */
const targets = new Map();

/** @param {ListedJob} job */
async function loadTarget({ id, name }) {
  const job = name || targets.has(id) ? null : await getIfPresent(['jobs', id]);
  if (job) targets.set(id, `${job.sweep ? 'A trial for' : 'Predicts'} ${format.shorten(targetNames(job.spec), 40)}`);
}

/** @param {ListedJob} job */
function progressCell(job) {
  const { fraction, epoch, epochs, eta_seconds: left } = job.progress;
  if (job.state === 'queued') return h('span.muted', waitingFor(job));
  if (job.error) return h('span.error-text', { title: job.error.detail }, format.shorten(job.error.detail, 80));
  if (job.state === 'running') {
    return [progressBar(fraction, `Progress of ${jobName(job)}`), h('small.spread',
      h('span', `Epoch ${format.number(epoch)} of ${format.number(epochs)}`),
      h('span', typeof left === 'number' && `${format.duration(left)} left`))];
  }
  const count = job.result ? job.result.epochs : epoch;
  return h('span.muted', job.started_at
    ? `${format.plural(count, 'epoch')} in ${format.duration(elapsedSeconds(job))}` : 'Never started');
}

/** @param {ListedJob} job */
function scoreCell(job) {
  const scores = job.state === 'running' ? { loss: job.progress.loss } : finalScores(job);
  const metric = mainMetric(scores);
  const isOnTrainingRows = !job.result || !job.result.validation;
  return metric && [h('strong', format.number(scores[metric])),
    h('small', format.metricName(metric), isOnTrainingRows && ', training')];
}

/** @param {ListedJob} job */
function jobRow(job) {
  const speed = job.progress.samples_per_second;
  const isSelected = selected.has(job.id);
  const attributes = {
    'aria-label': `Compare ${jobName(job)}`,
    disabled: !isSelected && selected.size >= MOST_COMPARED,
  };
  return h('tr', { key: job.id },
    h('td.pick', checkbox(isSelected, on => (on ? selected.add(job.id) : selected.delete(job.id)), attributes)),
    h('th.title', { scope: 'row' }, h('div.row', jobLink(job), tagLinks(job)),
      h('small', targets.has(job.id) && `${targets.get(job.id)} · `, timeAgo(job.created_at),
        job.warnings.length > 0 && ` · ${format.plural(job.warnings.length, 'warning')}`)),
    h('td.status', stateBadge(job)),
    h('td.advance', progressCell(job)),
    h('td.score.number', scoreCell(job)),
    h('td.speed.number', speed ? `${format.compact(speed)} rows/s` : null, h('small', job.device)),
    h('td.actions', h('div.row', jobActions(job).map(action => actionButton(action, 'small')))));
}

/** @param {System['jobs']} counts */
function filters(counts) {
  /** @type {[string, string][]} */
  const states = STATES.map(state => [state, `${format.words(state)} ${format.number(counts[state])}`]);
  return h('div.row.filters',
    textInput(parameter('search'), search => setParameters({ search, after: null }),
      { type: 'search', placeholder: 'Search by name or id', 'aria-label': 'Search jobs' }),
    segments('State', parameter('state'), [['', 'All'], ...states], state => setParameters({ state, after: null })),
    parameter('tag') && h('a.badge', { href: hrefWith({ tag: null, after: null }), title: 'Remove this filter' },
      `Tag: ${parameter('tag')} ×`));
}

function selectionBar() {
  return selected.size > 0 && h('div.selection.row', h('span', `${format.plural(selected.size, 'job')} selected`),
    h('a.button.primary', { href: href(['compare'], { jobs: [...selected].join(',') }) }, 'Compare'),
    button('Clear', () => selected.clear()));
}

/** @returns {import('../core/route.js').View} */
export function jobsView() {
  const welcome = createWelcome();
  /** @type {Page<ListedJob>} */
  let page;
  /** @type {System['jobs']} */
  let counts;

  async function load() {
    const [state, after] = [parameter('state'), parameter('after')];
    const query = { q: parameter('search').trim(), tag: parameter('tag'), limit: PAGE_SIZE, spec: 'false' };
    // Behind a long queue the running jobs would be pages away, so the first page starts with them.
    const [system, listed, running] = await Promise.all([
      get(['system']),
      get(['jobs'], { ...query, state, after }),
      state || after ? { data: [] } : get(['jobs'], { ...query, state: 'running' }),
    ]);
    const jobs = new Map([...running.data, ...listed.data].map(job => [job.id, job]));
    await Promise.all([...jobs.values()].map(loadTarget));
    page = { data: [...jobs.values()], next: listed.next };
    counts = system.jobs;
    return !page.data.every(hasEnded);
  }

  function render() {
    if (page.data.length === 0 && STATES.every(state => counts[state] === 0)) return h('div.stack.loose', welcome());
    const headings = [unseenHeading('Compare'), 'Job', 'State', 'Progress', h('th.number', 'Score'),
      h('th.number', 'Speed'), unseenHeading('Actions')];
    return [
      heading('Jobs', null),
      filters(counts),
      h('section.card.flush.jobs', page.data.length > 0 ? table('Jobs', headings, page.data.map(jobRow))
        : emptyState('No job matches', h('a', { href: href(['jobs']) }, 'Show all jobs'))),
      pager(page),
      selectionBar(),
    ];
  }

  return { title: () => 'Jobs', load, render };
}
