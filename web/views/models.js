// The published models, and one model with its versions and the history of its name.

import { address, get, getIfPresent } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { go, href, parameter, setParameters } from '../core/route.js';
import { actionButton } from '../parts/dialog.js';
import { finalScores, jobLink, mainMetric } from '../parts/job_facts.js';
import { createModelTools, publishCall } from '../parts/model_tools.js';
import {
  card, curl, emptyState, heading, numberHeadings, pager, segments, table, timeAgo, unseenHeading,
} from '../parts/widgets.js';

/** @typedef {import('../core/route.js').View} View */

const PAGE_SIZE = 25;
/** Each costs two requests, once. */
const MOST_SCORED_VERSIONS = 20;
const SHOWN_CHANGES = 10;
const ACTION_NAMES = { publish: 'Published', rollback: 'Rolled back', unpublish: 'Unpublished' };

/** @param {Model} model */
function modelPurpose({ can_predict: canPredict, task, type, target, embedding_width: width }) {
  if (width) return `Pretrained → an embedding of ${format.plural(width, 'number')}`;
  return canPredict ? `${format.words(task)} · ${type} → ${[target].flat().join(', ')}` : 'Weights to start a job from';
}

/** @param {Model} model */
function modelRows(model) {
  return (model.names.length > 0 ? model.names : [model.id]).map(reference => h('tr', { key: reference },
    h('th', { scope: 'row' }, h('a.name', { href: href(['models', reference]) }, reference),
      h('small', modelPurpose(model))),
    h('td.nowrap', reference === model.name && `${model.version} of ${model.versions[0].version}`),
    h('td.number', format.number(model.total_params)),
    h('td.number', format.bytes(model.bytes)),
    h('td.number.muted', timeAgo(model.created_at))));
}

/** @returns {View} */
export function modelsView() {
  const headings = ['Model', 'Version', numberHeadings('Parameters', 'Size', 'Made')];
  /** @type {Page<Model>} */
  let page;
  return {
    title: () => 'Models',
    async load() {
      const published = parameter('show') ? null : 'true';
      page = await get(['models'], { published, limit: PAGE_SIZE, after: parameter('after') });
    },
    render: () => [
      heading('Models', 'A published name always answers with its current version.',
        segments('Show', parameter('show'), [['', 'Published'], ['all', 'All']],
          show => setParameters({ show, after: null }))),
      h('section.card.flush', page.data.length > 0 ? table('Models', headings, page.data.flatMap(modelRows))
        : emptyState(parameter('show') ? 'There are no models yet' : 'Nothing is published yet',
          ['Open a ', h('a', { href: href(['jobs'], { state: 'succeeded' }) }, 'finished job'), ' to name its model.'],
          curl(publishCall('churn', 'JOB_ID')))),
      pager(page),
    ],
  };
}

/**
 * @param {Version} version
 * @param {Version[]} versions
 * @param {Job | null | undefined} job
 */
function versionRow({ name, version, model, is_current: isCurrent, created_at: time }, versions, job) {
  const isOlder = versions.some(other => other.is_current && other.version > version);
  const scores = job ? finalScores(job) : {};
  const metric = mainMetric(scores);
  const restore = {
    label: isOlder ? 'Roll back' : 'Make current',
    question: `${isOlder ? 'Roll back' : 'Switch'} “${name}” to version ${version}?`,
    consequence: 'Clients that predict by this name get that version from now on. The others are kept.',
    call: publishCall(name, `${name}@${version}`),
  };
  return h('tr', { key: version },
    h('th.nowrap', { scope: 'row' },
      h('a.name', { href: href(['models', `${name}@${version}`]) }, `Version ${version}`)),
    h('td', job ? jobLink(job) : h('code.muted', model)),
    h('td.number', metric && [h('span.muted', format.metricName(metric), ' '), format.number(scores[metric])]),
    h('td.number.muted', timeAgo(time)),
    h('td.actions',
      h('div.row', isCurrent ? h('span.badge.state.succeeded', 'Current') : actionButton(restore, 'small'))));
}

/**
 * @param {string} name
 * @param {Page<NameEvent>} history
 */
function historyCard(name, history) {
  const rows = history.data.map(({ action, previous_version: before, version, created_at: time }) => h('tr',
    h('th', { scope: 'row' }, ACTION_NAMES[action]),
    h('td.number', before),
    h('td.number', version),
    h('td.number.muted', time && timeAgo(time))));
  return card({ title: 'History' },
    table('History', ['Change', numberHeadings('From version', 'To version', 'When')], rows),
    history.next && [h('small', `These are the latest ${SHOWN_CHANGES} changes. For all of them:`),
      curl({ path: address(['v1', 'models', name, 'history']) })]);
}

/**
 * @param {string} reference
 * @param {boolean} isName
 */
function removal(reference, isName) {
  const label = isName ? 'Unpublish' : 'Delete';
  return {
    label,
    question: `${label} “${reference}”?`,
    consequence: isName ? 'Predictions by this name will fail. Its models are kept.' : 'The model is removed for good.',
    call: { method: 'DELETE', path: address(['v1', 'models', reference]) },
    isDestructive: true,
    onDone: () => go(['models']),
  };
}

/**
 * @param {string} reference an id, a name, or name@version
 * @returns {View}
 */
export function modelView(reference) {
  /** The job that made each model, if it is still there. @type {Map<string, Job | null>} */
  const jobs = new Map();
  /** @type {Model} */
  let model;
  /** @type {Awaited<ReturnType<typeof createModelTools>>} */
  let modelTools;
  /** @type {Page<NameEvent> | null} */
  let history;

  /** @param {string} id */
  async function loadJobOf(id) {
    if (jobs.has(id)) return;
    const made = id === model.id ? model : await getIfPresent(['models', id]);
    jobs.set(id, made && made.job ? await getIfPresent(['jobs', made.job]) : null);
  }

  async function load() {
    model = await get(['models', reference]);
    const ids = new Set([model.id, ...model.versions.slice(0, MOST_SCORED_VERSIONS).map(version => version.model)]);
    await Promise.all([...ids].map(loadJobOf));
    history = reference === model.name ? await get(['models', reference, 'history'], { limit: SHOWN_CHANGES }) : null;
    if (!modelTools) modelTools = await createModelTools(reference, jobs.get(model.id) || null);
  }

  function render() {
    const { versions } = model;
    const { trial, delivery } = modelTools(model);
    const job = jobs.get(model.id);
    const isName = reference === model.name;
    const headings = ['Version', 'Job', numberHeadings('Score', 'Published'), unseenHeading('Actions')];
    return [
      heading([reference, isName && h('span.badge', `Version ${model.version}`)],
        [modelPurpose(model), ' · ', format.plural(model.total_params, 'parameter'), ' · ', h('code', model.id)],
        job && h('a.button', { href: href(['jobs', job.id]) }, 'Its job'), actionButton(removal(reference, isName))),
      versions.length > 0 && card({ title: 'Versions' },
        table('Versions', headings, versions.map(version => versionRow(version, versions, jobs.get(version.model))))),
      history && historyCard(reference, history),
      trial,
      delivery,
    ];
  }

  return { title: () => reference, load, render };
}
