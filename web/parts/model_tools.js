// What there is to do with a model: try it, publish it, download it.

import { Attempt, address, getIfPresent, send } from '../core/api.js';
import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { pollNow } from '../core/poller.js';
import { href } from '../core/route.js';
import { createForecastCard } from './forecast.js';
import { createPredictCard } from './predict.js';
import { card, curl, form, notice, problemNotice, select, submitButton, textInput } from './widgets.js';

const EXAMPLE_ROWS = 10;

/** @type {{label: string, file: string, layout?: string, use: string}[]} */
const DOWNLOADS = [
  { label: 'Safetensors', file: 'model.safetensors', use: 'The whole model, for traind predict or another service.' },
  { label: 'Safetensors for PyTorch', file: 'model.safetensors', layout: 'torch', use: 'In PyTorch’s weight layout.' },
  { label: 'ONNX', file: 'model.onnx', use: 'With its preprocessing, for any ONNX runtime.' },
];

/**
 * @param {string} name
 * @param {string} model
 */
export function publishCall(name, model) {
  return { method: 'PUT', path: address(['v1', 'models', name]), json: JSON.stringify({ model }) };
}

/** @param {string} suggestion anything; it is made into a valid name */
function createPublishCard(suggestion) {
  const attempt = new Attempt();
  let name = suggestion.toLowerCase().replace(/[^a-z0-9_.-]+/g, '-').slice(0, 63).replace(/^[_.-]+|-+$/g, '');

  /** @param {Model} model */
  return model => {
    const publish = () => attempt.run(async () => {
      await send(publishCall(name, model.id));
      await pollNow();
    });
    const links = model.names.map(each => h('a', { href: href(['models', each]) },
      each, each === model.name && `, version ${model.version}`));
    const pattern = '[a-z0-9][a-z0-9_.\\-]*';
    return card({ title: 'Publish' }, form(publish,
      h('p.muted', 'Clients that predict by a name switch to this model at once.'),
      h('div.row.joined',
        textInput(name, text => (name = text), {
          required: true, pattern, placeholder: 'name', 'aria-label': 'Name to publish under',
          title: 'Lower-case letters and digits, and after the first also _ . and -',
        }),
        submitButton('Publish', attempt)),
      problemNotice(attempt.problem),
      links.length > 0 && notice('success', 'Published', h('div.row', links)),
      curl(publishCall(name || 'NAME', model.id))));
  };
}

function createDownloadCard() {
  const attempt = new Attempt();
  let chosen = DOWNLOADS[0];

  /** @param {Model} model */
  return model => {
    const { file, layout } = chosen;
    const call = { path: address(['v1', 'models', model.id, file], { layout }), saveAs: file };
    const choose = (/** @type {string} */ label) => (chosen = DOWNLOADS.find(each => each.label === label) || chosen);
    const offered = model.can_predict && !model.key ? DOWNLOADS : DOWNLOADS.slice(0, 1);
    return card({ title: 'Download', tools: h('span.muted', format.bytes(model.bytes)) },
      form(() => attempt.run(() => send(call)),
        h('p.muted', chosen.use),
        h('div.row.joined',
          select(chosen.label, offered.map(({ label }) => [label, label]), choose, { 'aria-label': 'Format' }),
          submitButton('Download', attempt)),
        problemNotice(attempt.problem),
        curl(call)));
  };
}

/**
 * Makes the cards that try, publish and download a model.
 * @param {string} reference what predictions go by
 * @param {ListedJob | null} job the one that made it, whose data gives rows to try
 */
export async function createModelTools(reference, job) {
  const [party] = (job && job.result && job.result.parties) || [];
  const dataset = party ? party.dataset : job && job.dataset;
  const examples = dataset && await getIfPresent(['datasets', dataset, 'rows'], { limit: EXAMPLE_ROWS });
  const predictCard = createPredictCard(reference, examples ? examples.rows : []);
  const forecastCard = createForecastCard(reference, Boolean(examples));
  const publishCard = createPublishCard((job && job.name) || '');
  const downloadCard = createDownloadCard();
  return (/** @type {Model} */ model) => ({
    trial: model.can_predict && (model.sequence ? forecastCard(model, model.sequence) : predictCard(model)),
    delivery: h('div.columns', reference !== model.name && publishCard(model), downloadCard(model)),
  });
}
