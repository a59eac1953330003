// What a service with no jobs shows: the three steps to a first prediction.

import { h } from '../core/dom.js';
import { go } from '../core/route.js';
import { createUploader } from '../parts/upload.js';
import { card, curl } from '../parts/widgets.js';

/** @type {{title: string, text: string, call: import('../core/api.js').Call}[]} */
const STEPS = [
  {
    title: 'Upload a file',
    text: 'Its dialect, types and missing values are detected.',
    call: { method: 'POST', path: 'v1/datasets', parts: [['data', new File([], 'churn.csv')]] },
  },
  {
    title: 'Name the column to predict',
    text: 'The model and its training are chosen to suit the data.',
    call: { method: 'POST', path: 'v1/jobs?wait=60', json: '{"dataset": "DATASET_ID", "target": "Churn"}' },
  },
  {
    title: 'Ask for a prediction',
    text: 'A model answers as soon as its job has succeeded.',
    call: { method: 'POST', path: 'v1/models/JOB_ID/predict', json: '{"rows": [{"tenure": 3}]}' },
  },
];

export function createWelcome() {
  const uploader = createUploader(dataset => go(['datasets', dataset.id, 'train']));
  return () => [
    h('header.welcome', h('h1', 'Three steps to a first prediction'), h('p.muted', 'With curl, or right here.')),
    h('ol.card.steps', STEPS.map(({ title, text, call }) =>
      h('li', h('div', h('h2', title), h('p.muted', text)), curl(call)))),
    card({ title: 'Start with your data' }, uploader()),
  ];
}
