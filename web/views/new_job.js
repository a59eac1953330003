// From a file to a running job: choose the data, pick the target, adjust the spec.

import { Attempt, get, getIfPresent, send } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { valueAt } from '../core/json.js';
import { go, href } from '../core/route.js';
import { columnTable, datasetFacts, datasetName } from '../parts/columns.js';
import { createDecisionFields } from '../parts/decision_field.js';
import { Draft } from '../parts/draft.js';
import { specEditor, specListing } from '../parts/spec_text.js';
import { createUploader } from '../parts/upload.js';
import {
  button, card, checkbox, curl, field, form, heading, notice, problemNotice, select, submitButton, textInput,
  warningList,
} from '../parts/widgets.js';

/** @typedef {import('../core/route.js').View} View */

const CALIBRATE = ['training', 'early_stopping', 'calibrate'];
const OF_THE_STEP = [['sequence', 'seasons'], ['sequence', 'window']];
const STEPS = ['1 hour', '1 day', '1 week', '1 month', '1 quarter', '1 year', '1 row'];
const OF_THE_TASK = [CALIBRATE, ['loss'], ['quantile'], ['positive_class'], ['decision']];
/** What means one thing to trees, and another to the models that an optimizer trains. */
const OF_THE_FAMILY = [['optimizer'], ['schedule'], ['regularization'], ['training'], ['dtype'], ['device'],
  ['preprocessing', 'columns']];

/**
 * The commonest settings; the editor takes all the others. A change `voids` what a copied spec has that depends on it.
 * @type {{label: string, keys: string[], choices?: string[], isText?: boolean, voids?: string[][]}[]}
 */
const SETTINGS = [
  { label: 'Name', keys: ['name'], isText: true },
  {
    label: 'Task', keys: ['task'], choices: ['binary', 'multiclass', 'multilabel', 'regression', 'count'],
    voids: OF_THE_TASK,
  },
  {
    label: 'Model',
    keys: ['model', 'type'],
    choices: ['trees', 'linear', 'network', 'gp'],
    voids: [['model'], CALIBRATE],
  },
  { label: 'Validation share', keys: ['validation', 'fraction'], voids: [['validation', 'folds']] },
  { label: 'Epochs', keys: ['training', 'epochs'] },
];

/** @type {typeof SETTINGS} */
const TREE_SETTINGS = [
  { label: 'Shape', keys: ['model', 'shape'], choices: ['leaf_wise', 'symmetric', 'randomized'] },
  { label: 'Leaves', keys: ['model', 'max_leaves'], voids: [['model', 'max_depth']] },
  { label: 'Learning rate', keys: ['model', 'learning_rate'] },
];

/** @type {typeof SETTINGS} */
const OPTIMIZER_SETTINGS = [
  { label: 'Batch size', keys: ['training', 'batch_size'] },
  {
    label: 'Optimizer',
    keys: ['optimizer', 'type'],
    choices: ['adamw', 'adam', 'sgd', 'rmsprop', 'lbfgs'],
    voids: ['beta_1', 'beta_2', 'epsilon', 'amsgrad', 'rho', 'memory'].map(key => ['optimizer', key]),
  },
  { label: 'Learning rate', keys: ['optimizer', 'learning_rate'] },
];

/** @param {Spec} spec */
function growsTrees(spec) {
  return spec.model === 'trees' || valueAt(spec, ['model', 'type']) === 'trees';
}

/**
 * A table with a date is offered a forecast.
 * @param {Spec} spec
 * @param {DatasetColumn[]} columns
 * @returns {typeof SETTINGS}
 */
function forecastSettings({ sequence }, columns) {
  const namesOf = (/** @type {string[]} */ ...types) =>
    columns.filter(column => types.includes(column.type)).map(column => column.name);
  const time = { label: 'Forecast along', keys: ['sequence', 'time'], choices: namesOf('datetime'), isText: true };
  if (!sequence) return time.choices.length > 0 ? [time] : [];
  return [
    time,
    { label: 'One series for each', keys: ['sequence', 'group'], choices: namesOf('category', 'number'), isText: true },
    { label: 'Steps ahead', keys: ['sequence', 'horizon'] },
    { label: 'Step', keys: ['sequence', 'step'], choices: STEPS, voids: OF_THE_STEP },
  ];
}

/**
 * Until a box is changed, those that the service finds are ticked.
 * @param {Draft} draft
 * @param {DatasetColumn[]} columns
 */
function knownColumns(draft, columns) {
  const { sequence, target } = draft.spec;
  if (!sequence) return null;
  const taken = [...asList(target), sequence.time, sequence.group];
  const offered = columns.filter(({ name, type }) => ['number', 'category'].includes(type) && !taken.includes(name));
  const found = draft.validation && draft.validation.spec.sequence;
  const known = asList(sequence.known || (found && found.known));
  /** @type {(name: string, isKnown: boolean) => void} */
  const setKnown = (name, isKnown) =>
    draft.change([['sequence', 'known'], isKnown ? [...known, name] : known.filter(each => each !== name)]);
  return offered.length > 0 && h('div.field.whole-row', { role: 'group', 'aria-label': 'Known ahead' },
    h('span', 'Known ahead, in rows after the last target'),
    h('div.row', offered.map(({ name }) => h('label.check', { key: name },
      checkbox(known.includes(name), on => setKnown(name, on), { 'aria-label': `${name} is known ahead` }), name))),
    draft.mistakesAt(['sequence', 'known']).map(error => h('small.error-text', error)));
}

/** @param {Dataset[]} datasets */
function recentCard(datasets) {
  return card({ title: 'Or use a recent dataset', tools: h('a', { href: href(['datasets']) }, 'All datasets') },
    h('div.choices', datasets.map(dataset => h('a', { key: dataset.id, href: href(['datasets', dataset.id, 'train']) },
      h('span.name', datasetName(dataset)), h('small', datasetFacts(dataset))))));
}

/** @returns {View} */
export function chooseDataView() {
  const uploader = createUploader(dataset => go(['datasets', dataset.id, 'train']));
  /** @type {Dataset[]} */
  let recent;
  return {
    title: () => 'New job',
    async load() {
      recent = (await get(['datasets'], { limit: 6 })).data;
    },
    render: () => [
      heading('New job', 'First the data, then the column to predict.'),
      card({ title: 'Upload a file' }, uploader()),
      recent.length > 0 && recentCard(recent),
    ],
  };
}

/**
 * @param {unknown} value
 * @returns {unknown[]}
 */
function asList(value) {
  return value === undefined || value === null ? [] : [value].flat();
}

/**
 * @param {Draft} draft
 * @param {DatasetColumn} column
 */
function roleCells(draft, { name }) {
  const { target, features, ignore } = draft.spec;
  const isTarget = asList(target).includes(name);
  const isUsed = features ? asList(features).includes(name) : !asList(ignore).includes(name);
  const [listKey, list] = features ? ['features', features] : ['ignore', ignore];
  const others = asList(list).filter(each => each !== name);
  const setListed = (/** @type {boolean} */ isListed) => {
    const names = isListed ? [...others, name] : others;
    if (isListed !== Boolean(features)) draft.remove([['preprocessing', 'columns', name]]);
    draft.change([[listKey], names.length > 0 || features ? names : undefined]);
  };
  const onchange = () => {
    if (features) draft.remove([['task'], ...OF_THE_TASK]); // a resolved spec has the old target's
    draft.change([['target'], name]);
    setListed(false);
  };
  return [
    h('td.pick',
      h('input', { type: 'radio', name: 'target', checked: isTarget, onchange, 'aria-label': `Predict ${name}` })),
    h('td.pick', checkbox(isUsed && !isTarget, on => setListed(on === Boolean(features)),
      { disabled: isTarget, 'aria-label': `Use ${name}` })),
  ];
}

/**
 * @param {Draft} draft
 * @param {Map<string, string>} typed by label, as "0." must stay on the screen though the spec says 0
 * @param {typeof SETTINGS[number]} setting
 */
function settingField(draft, typed, { label, keys, choices, isText, voids = [] }) {
  const print = (/** @type {unknown} */ value) => (value === undefined || value === null ? '' : format.brief(value));
  const given = valueAt(draft.spec, keys);
  const text = typed.get(label) || (typeof given === 'string' ? given : print(given));
  const chosen = !text && draft.validation ? print(valueAt(draft.validation.spec, keys)) : '';
  const placeholder = isText ? 'optional' : chosen && chosen !== 'auto' ? `auto: ${chosen}` : 'auto';
  const errors = draft.mistakesAt(keys);
  const attributes = { name: keys.join('.'), 'aria-invalid': errors.length > 0 };
  const onChange = (/** @type {string} */ value) => {
    const grewTrees = growsTrees(draft.spec);
    const isNumber = !isText && Number.isFinite(Number(value));
    draft.remove(voids);
    draft.change([keys, value.trim() === '' ? undefined : isNumber ? Number(value) : value]);
    if (growsTrees(draft.spec) !== grewTrees) {
      draft.remove(OF_THE_FAMILY);
      typed.clear();
    }
    typed.set(label, value);
  };
  if (!choices) return field(label, textInput(text, onChange, { ...attributes, placeholder }), errors);
  /** @type {[string, string][]} */
  const options = [...new Set(['', ...choices, text])].map(choice => [choice, choice || placeholder]);
  return field(label, select(text, options, onChange, attributes), errors);
}

/**
 * A setting such as the optimizer turns these off, which should show.
 * @param {Spec} spec
 */
function comparisons({ model, validation, training }) {
  return [model.candidates && format.plural(model.candidates.length, 'candidate'),
    validation.folds && format.plural(validation.folds, 'fold'),
    training && !training.early_stopping && 'no early stopping'].filter(Boolean);
}

/** @param {Draft} draft */
function verdict(draft) {
  if (draft.syntaxError) return notice('error', 'This is not valid JSON', draft.syntaxError);
  if (!draft.isCheckable()) return h('p.muted', 'Pick the column to predict.');
  const count = draft.mistakes.length;
  if (count > 0) return h('p.error-text', `The spec has ${format.plural(count, 'mistake')}.`);
  if (!draft.validation) return h('p.muted', 'Checking…');
  const { spec, summary, memory_bytes: memory, warnings } = draft.validation;
  const size = [format.plural(summary.layers.length, 'layer'), format.plural(summary.total_params, 'parameter')];
  const facts = [format.words(spec.task), ...(summary.layers.length > 0 ? size : []),
    `${format.bytes(memory)} of memory`, ...comparisons(spec)];
  return [notice('success', 'Ready to train', facts.join(' · ')), warningList(warnings)];
}

/**
 * @param {string} key tells this draft from others
 * @param {() => Promise<Spec>} loadInitialSpec
 * @returns {View}
 */
function draftView(key, loadInitialSpec) {
  const attempt = new Attempt();
  /** @type {Map<string, string>} */
  const typed = new Map();
  const decisionFields = createDecisionFields();
  /** @type {Draft} */
  let draft;
  /** @type {{id: unknown, dataset: Dataset | null, rows: Row[]} | undefined} */
  let data;

  async function load() {
    if (!draft) draft = new Draft(key, await loadInitialSpec());
    const id = draft.spec.dataset;
    if (!data || data.id !== id) {
      const dataset = typeof id === 'string' && id ? await getIfPresent(['datasets', id]) : null;
      data = { id, dataset, rows: dataset ? (await get(['datasets', dataset.id, 'rows'], { limit: 8 })).rows : [] };
    }
    draft.check();
  }

  const columns = () => (data && data.dataset ? data.dataset.columns : []);
  const call = () => ({ method: 'POST', path: 'v1/jobs', json: draft.body() });
  const train = () => attempt.run(async () => {
    const job = await send(call());
    draft.forget();
    go(['jobs', job.id]);
  });

  function columnsCard() {
    if (!data || !data.dataset) return null;
    const lead = { headings: ['Predict', 'Use'], cells: roleCells.bind(null, draft) };
    const errors = ['target', 'features', 'ignore'].flatMap(name => draft.mistakesAt([name]));
    return card({ title: 'Pick the column to predict', tools: h('span.muted', datasetFacts(data.dataset)) },
      h('fieldset', { disabled: Boolean(draft.syntaxError) }, columnTable(data.dataset, data.rows, lead)),
      errors.map(error => h('p.error-text', error)),
      warningList(data.dataset.warnings),
      data.dataset.warnings.length > 0 && h('small', 'To read it another way, ',
        h('a', { href: href(['new']) }, 'upload it again'), ' with reading options.'));
  }

  function specCard() {
    /** @param {() => void} edit */
    const overTyped = edit => {
      typed.clear();
      edit();
    };
    return card({ title: 'Spec', tools: button('Reset', () => overTyped(() => draft.reset()), 'small') },
      specEditor(draft.text, draft.syntaxError ? [] : draft.mistakes, text => overTyped(() => draft.setText(text))),
      draft.validation &&
        h('details', h('summary', 'With every automatic choice'), specListing(draft.validation.spec)));
  }

  const render = () => [
    heading('New job',
      data && data.dataset && ['On ', h('a', { href: href(['datasets', data.dataset.id]) }, datasetName(data.dataset))],
      h('a.button', { href: href(['new']) }, 'Use other data')),
    columnsCard(),
    h('div.columns.top',
      card({ title: 'Settings', tools: h('span.muted', 'What is left out is chosen to suit the data') }, form(train,
        h('fieldset.fields', { disabled: Boolean(draft.syntaxError) },
          [...SETTINGS, ...(growsTrees(draft.spec) ? TREE_SETTINGS : OPTIMIZER_SETTINGS),
            ...forecastSettings(draft.spec, columns())].map(setting => settingField(draft, typed, setting)),
          decisionFields(draft, typed, setting => settingField(draft, typed, setting)),
          knownColumns(draft, columns())),
        verdict(draft),
        h('div', submitButton('Train', attempt)),
        problemNotice(attempt.problem),
        curl(call()))),
      specCard()),
  ];

  return { title: () => 'New job', load, render };
}

/** @param {string} id */
export function trainDatasetView(id) {
  return draftView(id, async () => ({ dataset: (await get(['datasets', id])).id }));
}

/** @param {string} id */
export function copyJobView(id) {
  return draftView(id, async () => (await get(['jobs', id])).spec);
}
