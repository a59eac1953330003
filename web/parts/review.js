// What a job's held-out predictions show: its curves, what each threshold would do, and its worst misses.

import { Attempt, address, expectProblem, get, send } from '../core/api.js';
import { h, memoize } from '../core/dom.js';
import * as format from '../core/format.js';
import { chart } from './chart.js';
import { button, card, numberHeadings, problemNotice, table, tile } from './widgets.js';

const SHOWN_MISSES = 10;

/** @param {number} end */
function diagonal(end = 1) {
  return [{ x: 0, y: 0 }, { x: end, y: end }];
}

/**
 * @param {{title: string, xLabel: string, yLabel: string, guide: string}} texts
 * @param {Record<'points' | 'guide' | 'dots', import('./chart.js').Point[]>} plotted
 * @param {string} dotsLabel
 */
function curveCard({ title, xLabel, yLabel, guide }, plotted, dotsLabel) {
  /** @type {import('./chart.js').Series[]} */
  const series = [
    { label: dotsLabel, colour: 'series-2', style: 'dots', isBold: true, points: plotted.dots },
    { label: 'The model', colour: 'series-1', points: plotted.points },
    { label: guide, colour: 'muted', style: 'guide', points: plotted.guide },
  ];
  return card({ title }, chart({ xLabel, yLabel, series }, series.filter(({ points }) => points.length > 0)));
}

/**
 * @param {Curves} curves
 * @param {ThresholdPoint} chosen
 */
function curveCards({ roc, precision_recall: precisionRecall, calibration }, chosen) {
  const rocPoint = (/** @type {RocPoint} */ point) => ({ x: point.false_positive_rate, y: point.true_positive_rate });
  const precisionPoint = (/** @type {ThresholdPoint} */ point) => ({ x: point.recall, y: point.precision });
  const chance = precisionRecall[precisionRecall.length - 1].precision;
  const bins = calibration.map(({ probability, observed }) => ({ x: probability, y: observed }));
  const atThreshold = `At ${format.number(chosen.threshold, 3)}`;
  return h('div.columns.narrow',
    curveCard({ title: 'ROC curve', xLabel: 'False positive rate', yLabel: 'True positive rate', guide: 'Chance' }, {
      points: roc.map(rocPoint),
      guide: diagonal(),
      dots: roc.filter(point => point.threshold === chosen.threshold).map(rocPoint),
    }, atThreshold),
    curveCard({ title: 'Precision and recall', xLabel: 'Recall', yLabel: 'Precision', guide: 'Chance' }, {
      points: precisionRecall.map(precisionPoint),
      guide: [{ x: 0, y: chance }, { x: 1, y: chance }],
      dots: [precisionPoint(chosen)],
    }, atThreshold),
    curveCard({ title: 'Calibration', xLabel: 'Predicted probability', yLabel: 'Observed share', guide: 'Perfect' },
      { points: bins, guide: diagonal(Math.max(...bins.flatMap(({ x, y }) => [x, y]))), dots: [] }, ''));
}

/**
 * @param {Curves} curves
 * @param {ThresholdPoint} chosen
 */
function countTiles({ positives, negatives }, chosen) {
  const { true_positives: found, false_positives: wrong, precision, recall } = chosen;
  return [
    tile('Found', format.number(found), `recall ${format.percent(recall)}`),
    tile('False alarms', format.number(wrong), `precision ${format.percent(precision)}`),
    tile('Missed', format.number(positives - found), `of ${format.plural(positives, 'positive')}`),
    tile('Rightly passed', format.number(negatives - wrong), `of ${format.plural(negatives, 'negative')}`),
  ];
}

/**
 * With more than two classes, a threshold parts the labels that are trusted from the rest.
 * @param {Curves} curves
 * @param {ThresholdPoint} chosen
 */
function confidenceTiles({ positives, negatives }, { true_positives: right, false_positives: wrong, precision }) {
  const rest = positives + negatives - right - wrong;
  return [
    tile('Right', format.number(right), `accuracy ${format.percent(precision)}`),
    tile('Wrong', format.number(wrong)),
    tile('Less sure', format.number(rest), `${format.percent(rest / (positives + negatives))} of the rows`),
  ];
}

/** @param {Confusion[]} confusions */
function confusionsCard(confusions) {
  return card({ title: 'Worst confusions', class: 'compact' },
    table('Worst confusions', ['Actual', 'Predicted', numberHeadings('Rows', 'Of that class')],
      confusions.map(({ actual, label, rows, share }) => h('tr',
        [actual, label].map(name => h('td', { title: String(name) }, format.shorten(String(name), 40))),
        h('td.number', format.number(rows)), h('td.number.muted', format.percent(share))))));
}

/** @param {unknown} answer a label, a value, or a list of either */
function printAnswer(answer) {
  const texts = [answer].flat().map(each => (typeof each === 'number' ? format.number(each) : String(each)));
  return format.shorten(texts.join(', '), 60) || format.ABSENT;
}

/** @param {HeldOutPrediction} prediction */
function missRow({ row, actual, label, labels, probabilities, value, values }) {
  const hasLabel = label !== undefined;
  return h('tr', h('td.muted', String(row)),
    h('td', hasLabel ? format.brief(actual) : printAnswer(actual)),
    h('td', hasLabel ? format.brief(label) : printAnswer(labels || values || value)),
    hasLabel && probabilities && h('td.number', format.percent(probabilities[String(label)])));
}

/**
 * Reads what the cards show, for a job that has held-out predictions, and returns what draws them.
 * @param {Job} job
 * @param {Model} model
 */
export async function createReview(job, model) {
  const hasValues = model.task === 'regression' || model.task === 'count';
  /** @type {[Curves | null, Misses]} */
  let replies;
  try {
    replies = await Promise.all([
      hasValues ? null : get(['jobs', job.id, 'curves']), get(['jobs', job.id, 'misses'], { limit: SHOWN_MISSES })]);
  } catch (error) {
    const problem = expectProblem(error);
    if (problem.status === 0 || problem.status === 401) throw problem; // the view asks again once the service answers
    return { curves: () => problemNotice(problem), misses: () => null }; // the rest of the page is still of use
  }
  const [curves, { confusions, worst }] = replies;
  const download = new Attempt();
  const drawCurves = memoize(curveCards);
  const hasBoth = curves && curves.positives > 0 && curves.negatives > 0;
  const points = curves && hasBoth ? [...curves.precision_recall].reverse() : [];
  const own = points.findIndex(point => curves && point.threshold === curves.threshold);
  const unmoved = model.task === 'multiclass' ? 0 : points.length - 1;
  let index = own < 0 ? unmoved : own;

  /** @param {Curves} shown */
  function thresholdCard(shown) {
    const chosen = points[index];
    const isConfidence = model.task === 'multiclass';
    const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => (index = Number(target.value));
    const slider = h('input', {
      type: 'range', min: 0, max: points.length - 1, value: String(index), oninput,
      'aria-label': 'Threshold', 'aria-valuetext': String(chosen.threshold),
    });
    const tools = own >= 0 && index !== own && button('Back to the model’s', () => (index = own), 'small');
    const subject = shown.class === null ? 'a label' : `“${format.shorten(String(shown.class), 40)}”`;
    const ofClass = shown.class === null ? '' : `"positive_class": ${JSON.stringify(shown.class)}, `;
    const asSpec = `${ofClass}"decision": {"threshold": ${chosen.threshold}}`;
    return card({ title: isConfidence ? 'Confidence' : 'Threshold', tools },
      h('dl.tiles', tile('Threshold', format.number(chosen.threshold, 3), index === own && 'the model’s'),
        isConfidence ? confidenceTiles(shown, chosen) : countTiles(shown, chosen)),
      slider,
      h('small', isConfidence
        ? 'The held-out rows whose label has at least this probability. In the curves, a right label is a positive.'
        : [`The held-out rows, if ${subject} were given from this probability on. The model gives it from `,
          `${shown.threshold}`, index !== own && ['; to move that, train with ', h('code', asSpec)], '.']));
  }

  function worstCard() {
    const call = {
      path: address(['v1', 'jobs', job.id, 'predictions']), accept: 'text/csv', saveAs: 'held_out_predictions.csv',
    };
    const tools = button('Download all held-out predictions', () => download.run(() => send(call)), 'small');
    const title = hasValues ? 'Largest errors' : 'Most confidently wrong';
    const headings = ['Row', 'Actual', 'Predicted', ['binary', 'multiclass'].includes(model.task) &&
      numberHeadings('Probability')];
    return card({ title, tools, class: 'compact' }, problemNotice(download.problem),
      worst.length > 0 ? [table(title, headings, worst.map(missRow)), h('small', 'Rows count from 0 in the dataset.')]
        : h('p.muted', 'No held-out row is wrong.'));
  }

  return {
    curves: () => curves && points.length > 0 && [thresholdCard(curves), drawCurves(curves, points[index])],
    misses: () => [model.task === 'multiclass' && confusions.length > 0 && confusionsCard(confusions), worstCard()],
  };
}
