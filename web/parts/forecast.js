// Draws forecasts, a few series at a time: from the end of the job's own data, or from a file of recent rows.

import { Attempt, address, expectProblem, send } from '../core/api.js';
import { h, memoize, redraw } from '../core/dom.js';
import * as format from '../core/format.js';
import { chart } from './chart.js';
import {
  button, card, curl, fileButton, form, numberHeadings, problemNotice, segments, select, table, textInput, warningList,
} from './widgets.js';

const SERIES_PER_PAGE = 4;
const MOST_VALUES = 60;
const FEWEST_PAST_VALUES = 48;
/** @type {[string, string][]} */
const COVERAGES = [['0.5', '50% band'], ['0.8', '80% band'], ['0.95', '95% band'], ['', 'No band']];

/** @typedef {import('./chart.js').Series} Series */

/**
 * @param {string | string[] | null} target
 * @param {Sequence} sequence
 */
export function valueTitles(target, { horizon }) {
  const steps = Array.from({ length: Math.min(horizon, MOST_VALUES) }, (_, step) => step + 1);
  return [target].flat().slice(0, MOST_VALUES).flatMap(name => steps.map(step => `${name} +${step}`))
    .slice(0, MOST_VALUES);
}

/**
 * The part of a list that is about one target. Several targets have all the items of the first, and then the next's.
 * @template Item
 * @param {Item[]} items
 * @param {number} index of the target
 * @param {number} count of its items
 */
function ofTarget(items, index, count) {
  return items.slice(index * count, (index + 1) * count);
}

/**
 * @param {Prediction} prediction
 * @param {number} horizon
 * @param {number} index of the target
 */
function stepsOf({ times = [], label, value, values, interval, intervals }, horizon, index) {
  const bounds = ofTarget(intervals || [interval], index, horizon);
  const timeOf = (/** @type {number} */ step) => (step < times.length ? String(times[step]) : `+${step + 1}`);
  return ofTarget(values || [value], index, horizon)
    .map((each, step) => ({ time: timeOf(step), label, value: each, bounds: bounds[step] }));
}

/**
 * @param {Prediction} prediction
 * @param {ReturnType<typeof stepsOf>} steps
 * @param {string} target
 * @param {number} index of the target
 */
function forecastChart({ history = { times: [], values: [] } }, steps, target, index) {
  const count = history.times.length;
  const past = ofTarget(history.values, index, count).map((y, x) => ({ x, y: Number(y) }));
  const ahead = steps.flatMap(({ value }, step) => (typeof value === 'number' ? [{ x: count + step, y: value }] : []));
  const band = steps.flatMap(({ bounds }, step) => (bounds ? [{ x: count + step, low: bounds[0], y: bounds[1] }] : []));
  /** @type {Series[]} */
  const series = [
    { label: 'History', points: past, colour: 'muted' },
    { label: 'Forecast', points: ahead, colour: 'accent' },
  ];
  if (band.length > 0) series.push({ label: 'Band', points: band, colour: 'accent', style: 'band' });
  const xNames = [...history.times.map(String), ...steps.map(step => step.time)];
  return chart({ xLabel: 'Time', yLabel: target, series, xNames, marks: [{ x: count - 0.5 }] }, []);
}

/**
 * @param {string} name of the series
 * @param {ReturnType<typeof stepsOf>} steps
 */
function forecastTable(name, steps) {
  const hasBounds = steps.some(step => step.bounds);
  const rows = steps.slice(0, MOST_VALUES).map(({ time, label, value, bounds = [] }) => h('tr',
    h('td', time), h('td.number', label === undefined ? format.number(value) : String(label)),
    bounds.map(bound => h('td.number.muted', format.number(bound)))));
  const headings = ['Time', numberHeadings('Forecast'), hasBounds && numberHeadings('Low', 'High')];
  return [table(`Forecast of ${name}`, headings, rows),
    rows.length < steps.length && h('small', 'The CSV file has the rest.')];
}

/**
 * @param {Predictions} reply
 * @param {number} horizon
 * @param {string} target
 * @param {number} index of the target
 * @param {boolean} asTables
 */
function showSeries({ predictions }, horizon, target, index, asTables) {
  return h('div.forecasts', predictions.map(prediction => {
    const name = prediction.group === undefined ? target : String(prediction.group);
    const steps = stepsOf(prediction, horizon, index);
    return h('div.stack.tight', { key: name },
      h('div.spread', h('h3', name), h('small', `after ${prediction.after}`)),
      asTables ? forecastTable(name, steps) : forecastChart(prediction, steps, target, index));
  }));
}

/**
 * @param {string} reference
 * @param {boolean} hasData whether the data of the model's job is still there
 */
export function createForecastCard(reference, hasData) {
  const attempt = new Attempt();
  const drawSeries = memoize(showSeries);
  const choice = { search: '', offset: 0, coverage: '0.8', target: '', view: 'chart' };
  /** @type {File | null} */
  let file = null;
  /** @type {Predictions | null} */
  let reply = null;
  let shownModel = ''; // a name may move to another
  /** @type {string | null} */
  let job = null;
  let total = 0;
  let isOutdated = false;
  let isBandChosen = false;

  /**
   * @param {Parameters<typeof address>[1]} query
   * @returns {import('../core/api.js').Call}
   */
  function callWith(query) {
    const all = { coverage: choice.coverage, q: choice.search, ...query };
    return file ? { method: 'POST', path: address(['v1', 'models', reference, 'predict'], all), file }
      : { method: 'GET', path: address(['v1', 'jobs', String(job), 'forecast'], all) };
  }

  const csvCall = () => ({ ...callWith(file ? { long: 'true' } : {}), accept: 'text/csv', saveAs: 'forecasts.csv' });

  /**
   * A model that held out too little has no intervals, so it is drawn without, unless the user asks for them.
   * @param {Parameters<typeof address>[1]} query
   * @returns {Promise<Predictions>}
   */
  async function fetchSeries(query) {
    try {
      return await send(callWith(query));
    } catch (error) {
      if (expectProblem(error).status !== 422 || !choice.coverage || isBandChosen) throw error;
      const plain = await send(callWith({ ...query, coverage: '' }));
      choice.coverage = '';
      return plain;
    }
  }

  /** @param {Sequence} sequence */
  async function load({ horizon, seasons = [] }) {
    const history = Math.max(FEWEST_PAST_VALUES, 3 * horizon, 3 * (seasons[0] || 0));
    // What is chosen while a request is under way is asked for once that has ended.
    while (isOutdated && !attempt.isBusy) {
      isOutdated = false;
      const query = { offset: choice.offset || null, limit: SERIES_PER_PAGE, history };
      await attempt.run(async () => {
        reply = await fetchSeries(query);
        total = reply.total || 0;
      });
      if (attempt.problem) reply = null;
      redraw();
    }
  }

  return (/** @type {Model} */ model, /** @type {Sequence} */ sequence) => {
    const change = (/** @type {Partial<typeof choice>} */ changes) => {
      Object.assign(choice, changes);
      isOutdated = Boolean(file || job);
      return load(sequence);
    };
    const chooseFile = (/** @type {File | null} */ chosen) => {
      file = chosen;
      total = 0;
      return change({ search: '', offset: 0 });
    };
    const save = async () => {
      await attempt.run(() => send(csvCall()));
      await load(sequence);
    };
    const hasValues = !model.classes;
    const chooseBand = (/** @type {string} */ coverage) => {
      isBandChosen = true;
      return change({ coverage });
    };
    if (shownModel !== model.id) {
      shownModel = model.id;
      job = hasData ? model.job : null;
      change(hasValues ? {} : { coverage: '' });
    }
    const targets = [model.target].flat();
    const index = Math.max(0, targets.indexOf(choice.target));
    const last = Math.min(total, choice.offset + SERIES_PER_PAGE);
    const columns = model.columns.map(column => column.name).join(', ');
    const tools = [file && job && button('Back to the job’s data', () => chooseFile(null), 'small'),
      fileButton('Forecast from a file', ([chosen]) => chooseFile(chosen)), reply && button('Save as CSV', save)];

    return card({ title: 'Forecast', tools },
      h('p.muted', file || job ? `From the end of ${file ? file.name : 'the job’s data'}. ` : '',
        `A file of recent rows has the columns ${columns}.`),
      (file || job) && form(() => load(sequence), h('div.row', { 'aria-busy': attempt.isBusy },
        sequence.group && textInput(choice.search, search => change({ search, offset: 0 }),
          { type: 'search', name: 'series', placeholder: `Find a ${sequence.group}`, 'aria-label': 'Find a series' }),
        targets.length > 1 && select(targets[index], targets.map(name => [name, name]),
          target => (choice.target = target), { 'aria-label': 'Target' }),
        hasValues && select(choice.coverage, COVERAGES, chooseBand, { 'aria-label': 'Band' }),
        hasValues && segments('View', choice.view, [['chart', 'Chart'], ['table', 'Table']],
          view => (choice.view = view)))),
      problemNotice(attempt.problem),
      !reply && attempt.isBusy && h('p.muted', 'Forecasting…'),
      reply && reply.predictions.length === 0 && h('p.muted', 'No series has such a name.'),
      reply && drawSeries(reply, sequence.horizon, targets[index], index, !hasValues || choice.view === 'table'),
      total > SERIES_PER_PAGE && h('nav.row.pager', { 'aria-label': 'Series' },
        choice.offset > 0 && button('Previous', () => change({ offset: choice.offset - SERIES_PER_PAGE }), 'small'),
        h('span.muted', `${format.number(choice.offset + 1)} to ${format.number(last)} of ${format.number(total)}`),
        last < total && button('Next', () => change({ offset: last }), 'small')),
      reply && [warningList(reply.warnings), curl(csvCall())]);
  };
}
