// Tries a model on one row that is typed in, or on a file.

import { Attempt, address, send } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { bars } from './findings.js';
import { picture } from './picture.js';
import {
  button, card, curl, field, fileButton, form, notice, problemNotice, submitButton, textInput, warningList,
} from './widgets.js';

const MOST_FIELDS = 60;
const MOST_SUGGESTIONS = 200;
const MOST_CLASSES = 6;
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

/**
 * @param {Model} model
 * @param {Prediction} prediction
 */
function showPrediction(model, { label, probabilities, value, values, interval }) {
  const likeliest = Object.entries(probabilities || {}).sort((first, second) => second[1] - first[1])
    .slice(0, MOST_CLASSES).map(([name, share]) => ({ label: name, value: share, text: format.percent(share) }));
  const answer = label === undefined ? (values || [value]).map(each => format.number(each)).join(', ') : String(label);
  return h('div.prediction',
    h('div', h('small', [model.target].flat().join(', ')), h('output', answer),
      interval && h('small', `95% between ${format.number(interval[0])} and ${format.number(interval[1])}`)),
    likeliest.length > 0 && bars(likeliest, 1));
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
  function rowCall({ columns }) {
    const row = Object.fromEntries(columns.map(column => [column.name, parseCell(column, textOf(column))]));
    return { method: 'POST', path: address(route), json: JSON.stringify({ rows: [row] }) };
  }

  /** @param {import('../core/api.js').Call} call */
  function predict(call) {
    fileCall = call.file ? call : null;
    return attempt.run(async () => {
      try {
        reply = await send(call);
      } catch (error) {
        reply = null;
        throw error;
      }
    });
  }

  /**
   * A picture is answered on the page, and a table with a table.
   * @param {File[]} files
   */
  function predictFile([file]) {
    const asTable = { path: address(route, { keep }), accept: 'text/csv', saveAs: PREDICTIONS_FILE };
    return predict({ method: 'POST', file, ...(file.type.startsWith('image/') ? { path: address(route) } : asTable) });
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
      h('div.row', submitButton('Predict', attempt),
        fileButton(takesPicture ? 'Predict a picture or a file' : 'Predict a file', predictFile)),
      h('details', h('summary', 'Keep columns of the file'),
        field('Copied beside each prediction', textInput(keep, text => (keep = text),
          { name: '?keep', placeholder: 'e.g. customer_id,region' }))),
      problemNotice(attempt.problem),
      reply && [reply.predictions ? showPrediction(model, reply.predictions[0])
        : notice('success', 'Downloaded', PREDICTIONS_FILE), warningList(reply.warnings)],
      curl(fileCall || rowCall(model))));
  };
}
