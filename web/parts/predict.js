// Tries a model on one row that is typed in, or on a file.

import { Attempt, address, send } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { bars } from './findings.js';
import { picture } from './picture.js';
import { showReasons } from './reasons.js';
import {
  button, card, checkbox, curl, field, fileButton, form, notice, problemNotice, select, submitButton, textInput,
  warningList,
} from './widgets.js';

const MOST_FIELDS = 60;
const MOST_SUGGESTIONS = 200;
const MOST_CLASSES = 6;
const COVERAGES = [0.5, 0.8, 0.9, 0.95, 0.99];
const USUAL_COVERAGE = 0.9;
/** That of the interval which a Gaussian process gives unasked. */
const OWN_COVERAGE = 0.95;
const PREDICTIONS_FILE = 'predictions.csv';

/**
 * What is not a plain number or JSON goes as text, which the service reads as it would in a file.
 * @param {Column} column
 * @param {string} text
 */
function parseCell(column, text) {
  if (text.trim() === '') return null;
  if (column.type === 'number') return Number.isFinite(Number(text)) ? Number(text) : text;
  try {
    return column.type === 'tensor' ? JSON.parse(text) : text;
  } catch (error) {
    return text;
  }
}

/** @param {unknown} cell */
function printCell(cell) {
  if (cell === null || cell === undefined) return '';
  return typeof cell === 'object' ? JSON.stringify(cell) : String(cell);
}

/** @param {Prediction} prediction */
function printAnswer({ label, labels, value, values }) {
  if (labels) return labels.join(', ') || 'No label';
  return label === undefined ? (values || [value]).map(each => format.number(each)).join(', ') : String(label);
}

/**
 * A lone picture or number has nothing to share its prediction with, and an embedding predicts nothing.
 * @param {Model} model
 */
function hasReasons({ columns, embedding_width: width, key }) {
  return !width && (Boolean(key) || columns.length > 1 || columns.some(({ type }) => type === 'text'));
}

/** @param {(number | null)[]} numbers */
function showEmbedding(numbers) {
  const shown = numbers.slice(0, MOST_CLASSES).map(each => format.number(each)).join(', ');
  return h('div.prediction', h('div', h('small', `An embedding of ${format.plural(numbers.length, 'number')}`),
    h('output', numbers.length > MOST_CLASSES ? `${shown}, …` : shown)));
}

/**
 * @param {Model} model
 * @param {Prediction} prediction
 * @param {number} coverage of its intervals
 */
function showPrediction(model, prediction, coverage) {
  if (prediction.output) return showEmbedding(prediction.output);
  const { probabilities, interval, intervals } = prediction;
  const ranges = (interval ? [interval] : intervals || [])
    .map(([low, high]) => `${format.number(low)} and ${format.number(high)}`);
  const likeliest = Object.entries(probabilities || {}).sort((first, second) => second[1] - first[1])
    .slice(0, MOST_CLASSES).map(([name, share]) => ({ label: name, value: share, text: format.percent(share) }));
  const ofClass = model.positive_class === undefined ? '' : ` for “${model.positive_class}”`;
  return [h('div.prediction',
    h('div', h('small', [model.target].flat().join(', ')), h('output', printAnswer(prediction)),
      ranges.length > 0 && h('small', `${format.percent(coverage)} between ${ranges.join('; ')}`),
      typeof model.threshold === 'number' && h('small', `by the threshold ${model.threshold}${ofClass}`)),
    likeliest.length > 0 && bars(likeliest, 1)), showReasons(model, prediction)];
}

/**
 * @param {string} reference
 * @param {Row[]} examples rows to fill the form with
 */
export function createPredictCard(reference, examples) {
  const route = ['v1', 'models', reference, 'predict'];
  const attempt = new Attempt();
  /** @type {Map<string, string>} */
  const typed = new Map();
  let exampleIndex = 0;
  let keep = '';
  let explains = true;
  /** @type {string | undefined} as it was chosen; empty for no interval */
  let coverage;
  let repliedCoverage = OWN_COVERAGE;
  /** @type {{predictions?: Prediction[], warnings: Warning[]} | null} a table's predictions are downloaded instead */
  let reply = null;
  /** @type {import('../core/api.js').Call | null} the last request, if it was for a file */
  let fileCall = null;

  /** @param {Column} column */
  function textOf({ name }) {
    const text = typed.get(name);
    return text === undefined ? printCell((examples[exampleIndex] || {})[name]) : text;
  }

  /** @param {Model} model */
  function coverageOf({ max_coverage: most = 0 }) {
    if (most < Number(coverage || USUAL_COVERAGE)) return '';
    return coverage === undefined ? String(USUAL_COVERAGE) : coverage;
  }

  /** @param {Model} model */
  function coverageField(model) {
    /** @type {[string, string][]} */
    const options = COVERAGES.filter(share => share <= (model.max_coverage || 0))
      .map(share => [String(share), `${format.percent(share)} interval`]);
    return options.length > 0 && select(coverageOf(model), [['', 'No interval'], ...options],
      chosen => (coverage = chosen), { 'aria-label': 'Interval' });
  }

  /** @param {Model} model */
  function rowCall(model) {
    const { columns } = model;
    const row = Object.fromEntries(columns.map(column => [column.name, parseCell(column, textOf(column))]));
    const path = address(route, { coverage: coverageOf(model), explain: explains && hasReasons(model) ? 'true' : '' });
    return { method: 'POST', path, json: JSON.stringify({ rows: [row] }) };
  }

  /** @param {import('../core/api.js').Call} call */
  function predict(call) {
    fileCall = call.file ? call : null;
    return attempt.run(async () => {
      try {
        reply = await send(call);
        repliedCoverage = Number(new URLSearchParams(call.path.split('?')[1]).get('coverage')) || OWN_COVERAGE;
      } catch (error) {
        reply = null;
        throw error;
      }
    });
  }

  /**
   * A picture is answered on the page, and a table with a table.
   * @param {Model} model
   * @param {File[]} files
   */
  function predictFile(model, [file]) {
    const query = { coverage: coverageOf(model) };
    const asTable = { path: address(route, { keep, ...query }), accept: 'text/csv', saveAs: PREDICTIONS_FILE };
    const asPicture = { path: address(route, query) };
    return predict({ method: 'POST', file, ...(file.type.startsWith('image/') ? asPicture : asTable) });
  }

  /** @param {Model} model */
  function showNextExample(model) {
    exampleIndex = (exampleIndex + 1) % examples.length;
    typed.clear();
    return predict(rowCall(model));
  }

  /**
   * @param {Column} column
   * @param {number} index
   */
  function columnField(column, index) {
    const { name, type, levels, shape } = column;
    const placeholder = type === 'tensor' ? `JSON, ${format.shape(shape)}` : 'missing';
    if (type === 'text') {
      const oninput = (/** @type {{target: HTMLTextAreaElement}} */ event) => typed.set(name, event.target.value);
      const area = h('textarea', { name, placeholder, value: textOf(column), oninput, rows: 2 });
      return h('div.whole-row', field(name, area));
    }
    const list = levels && `levels-${index}`;
    const control = textInput(textOf(column), text => typed.set(name, text), { name, placeholder, list });
    const isExample = !typed.has(name) && !fileCall;
    return [isExample && picture(column, (examples[exampleIndex] || {})[name]), field(name, control), levels &&
      h('datalist', { id: list }, levels.slice(0, MOST_SUGGESTIONS).map(level => h('option', String(level))))];
  }

  /** @param {Model} model */
  return model => {
    const hidden = model.columns.length - MOST_FIELDS;
    const takesPicture = model.columns.some(column => column.type === 'tensor' && column.shape.length > 1);
    const tools = examples.length > 1 && button('Another row', () => showNextExample(model), 'small');
    return card({ title: 'Try a prediction', tools }, form(() => predict(rowCall(model)),
      h('div.fields', model.columns.slice(0, MOST_FIELDS).map(columnField)),
      hidden > 0 && h('small', `Not shown: ${format.plural(hidden, 'column')}, filled from the data where possible.`),
      model.key && h('small', `The model’s parties are asked for their part of the row that has this ${model.key}.`),
      h('div.row', submitButton('Predict', attempt),
        fileButton(takesPicture ? 'Predict a picture or a file' : 'Predict a file', files => predictFile(model, files)),
        coverageField(model),
        hasReasons(model) && h('label.check', checkbox(explains, on => (explains = on)), 'Give reasons')),
      h('details', h('summary', 'Keep columns of the file'),
        field('Copied beside each prediction', textInput(keep, text => (keep = text),
          { name: '?keep', placeholder: 'e.g. customer_id,region' }))),
      problemNotice(attempt.problem),
      reply && [reply.predictions ? showPrediction(model, reply.predictions[0], repliedCoverage)
        : notice('success', 'Downloaded', PREDICTIONS_FILE), warningList(reply.warnings)],
      curl(fileCall || rowCall(model))));
  };
}
