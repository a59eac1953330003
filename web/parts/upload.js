// A place to drop files, which become a dataset.

import { Attempt, address, send } from '../core/api.js';
import { h, redraw } from '../core/dom.js';
import { button, curl, field, fileButton, problemNotice, progressBar, textInput } from './widgets.js';

/** Each overrides what the service would detect; with an example. */
const READING_OPTIONS = [
  ['delimiter', 'Delimiter', 'e.g. ; or tab'],
  ['decimal', 'Decimal mark', 'point or comma'],
  ['date_order', 'Order in dates', 'e.g. day_first'],
  ['skip', 'Lines to skip', 'e.g. 0'],
  ['header', 'Header row', 'true or false'],
  ['all_rows', 'Keep totals and notes', 'true or false'],
  ['encoding', 'Encoding', 'e.g. windows-1252'],
  ['missing', 'Missing values', 'e.g. -999'],
  ['types', 'Column types', 'e.g. zip:category'],
  ['sheet', 'Sheet', 'its name'],
  ['member', 'File in the archive', 'e.g. train.csv'],
  ['image_size', 'Picture size', 'e.g. 64,64'],
];

/**
 * One of several files may be a bare array, whose column is named after its field.
 * @param {File[]} files
 * @returns {[string, File][]}
 */
function toParts(files) {
  return files.map(file => [(files.length > 1 && file.name.split('.')[0].replace(/\W/g, '_')) || 'data', file]);
}

/** @param {(dataset: Dataset) => void} onUploaded is not called if the user has gone elsewhere meanwhile */
export function createUploader(onUploaded) {
  const attempt = new Attempt();
  /** @type {Record<string, string>} */
  const options = {};
  let files = [new File([], 'data.csv')];
  let sent = 0;
  let isHovered = false;

  function call() {
    return { method: 'POST', path: address(['v1', 'datasets'], options), parts: toParts(files) };
  }

  /** @param {File[]} chosen */
  function upload(chosen) {
    return attempt.run(async () => {
      const origin = location.hash;
      files = chosen;
      sent = 0;
      const dataset = await send(call(), fraction => {
        sent = fraction;
        redraw();
      });
      if (location.hash === origin) onUploaded(dataset);
    });
  }

  /** @param {DragEvent} event */
  function onDrag(event) {
    event.preventDefault();
    isHovered = event.type === 'dragover';
    const dropped = event.type === 'drop' && event.dataTransfer ? [...event.dataTransfer.files] : [];
    return dropped.length > 0 && upload(dropped);
  }

  return () => h('div.stack',
    h('div.drop', { class: isHovered && 'hovered', ondragover: onDrag, ondragleave: onDrag, ondrop: onDrag },
      h('strong', attempt.isBusy ? `${sent < 1 ? 'Uploading' : 'Reading'} ${files[0].name}…` : 'Drop a file here'),
      attempt.isBusy ? progressBar(sent, 'Upload')
        : h('p.muted', 'A table, arrays or an archive of pictures. Its format is detected.'),
      fileButton('Choose a file', upload, true)),
    problemNotice(attempt.problem),
    attempt.problem && h('div', button('Try again', () => upload(files))),
    h('details', h('summary', 'Reading options'), h('div.fields', READING_OPTIONS.map(([name, label, placeholder]) =>
      field(label, textInput(options[name] || '', text => (options[name] = text), { name, placeholder }))))),
    curl(call()));
}
