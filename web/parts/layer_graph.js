// Draws the layers from top to bottom, each in the row below the last one that it reads.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';

const BOX = { width: 156, height: 40 };
const ROW_HEIGHT = 62;
const GAP = 18;

/**
 * @typedef {object} Place a box, or the lane in which a connection passes a row
 * @property {Box | null} box
 * @property {number} row
 * @property {number} x its centre
 * @property {Place[]} sources in the row above
 */

/** @typedef {{name: string, note: string, kind: string, reads: string[]}} Box */

/**
 * The layers, and a box for each input that has no layer of its own.
 * @param {Summary} summary
 * @returns {Box[]}
 */
function boxesOf({ layers, inputs }) {
  const implicit = inputs.filter(input => !layers.some(layer => layer.name === input.name));
  const implicitNames = implicit.map(input => input.name);
  return [
    ...implicit.map(({ name, shape }) => ({ name, note: format.shape(shape), kind: 'input', reads: [] })),
    ...layers.map(layer => ({
      name: layer.name,
      note: `${layer.type} · ${format.shape(layer.output_shape)}`,
      kind: layer.statistics && layer.statistics.problems.length > 0 ? 'problem'
        : layer.type === 'input' ? 'input' : layer.params > 0 ? 'weighted' : '',
      reads: layer.connected_to.length > 0 || layer.type === 'input' ? layer.connected_to : implicitNames,
    })),
  ];
}

/**
 * Each source gets one lane through the rows that it skips, however many layers read it.
 * @param {Box[]} boxes
 */
function assignRows(boxes) {
  /** @type {Place[][]} */
  const rows = [];
  /** @type {Map<string, Place[]>} a box's place, and then its lane row by row */
  const tracks = new Map();
  /** @type {(box: Box | null, row: number, sources: Place[]) => Place} */
  const addPlace = (box, row, sources) => {
    const place = { box, row, x: 0, sources };
    rows[row] = [...(rows[row] || []), place];
    return place;
  };
  for (const box of orderBoxes(boxes)) {
    const read = [...new Set(box.reads)].flatMap(name => (tracks.has(name) ? [tracks.get(name) || []] : []));
    const row = Math.max(-1, ...read.map(track => track[0].row)) + 1;
    const sources = read.map(track => {
      const first = track[0].row;
      while (first + track.length < row) track.push(addPlace(null, first + track.length, track.slice(-1)));
      return track[row - 1 - first];
    });
    tracks.set(box.name, [addPlace(box, row, sources)]);
  }
  return rows;
}

/**
 * Sources first. A shared layer may read what it feeds; such a loop is cut at its first layer.
 * @param {Box[]} boxes
 */
function orderBoxes(boxes) {
  const waiting = new Map(boxes.map(box => [box.name, box]));
  const ordered = [];
  while (waiting.size > 0) {
    let [next] = waiting.values();
    for (const box of waiting.values()) {
      if (box.reads.some(name => waiting.has(name))) continue;
      next = box;
      break;
    }
    waiting.delete(next.name);
    ordered.push(next);
  }
  return ordered;
}

/** @param {number[]} values */
function mean(values) {
  return values.length > 0 ? values.reduce((sum, value) => sum + value) / values.length : 0;
}

/** @param {Place} place */
function halfWidth(place) {
  return place.box ? BOX.width / 2 : 0;
}

/**
 * Puts each place under its sources, pushes overlapping ones apart, and moves the row back by as much as its boxes
 * were pushed. So the trunk of a residual network stays straight, and the lanes give way.
 * @param {Place[]} row
 */
function arrange(row) {
  const wishes = new Map(row.map(place => {
    const boxes = place.sources.filter(source => source.box);
    return [place, mean((boxes.length > 0 ? boxes : place.sources).map(source => source.x))];
  }));
  const wish = (/** @type {Place} */ place) => wishes.get(place) || 0;
  let edge = -Infinity;
  for (const place of row.sort((first, second) => wish(first) - wish(second))) {
    place.x = Math.max(wish(place), edge + GAP + halfWidth(place));
    edge = place.x + halfWidth(place);
  }
  const pushed = mean(row.filter(place => place.box).map(place => place.x - wish(place)));
  for (const place of row) place.x -= pushed;
}

/**
 * A connection meets a box towards the side that its other end is on.
 * @param {number} centre
 * @param {number} other
 */
function port(centre, other) {
  const reach = 0.3 * BOX.width;
  return centre + Math.max(-reach, Math.min(reach, (other - centre) / 2));
}

/** @param {Place} place */
function drawConnections({ box, row, x, sources }) {
  const top = row * ROW_HEIGHT;
  const start = top - ROW_HEIGHT + BOX.height;
  const middle = (start + top) / 2;
  return sources.map(source => {
    const from = source.box ? port(source.x, x) : source.x;
    const to = box ? port(x, source.x) : x;
    const ending = box ? 'm-3.5 -4.5l3.5 4l3.5 -4' : `v${BOX.height}`;
    return h('path.connection', { d: `M${from} ${start}C${from} ${middle} ${to} ${middle - 4} ${to} ${top}${ending}` });
  });
}

/** @param {Place} place */
function drawBox({ box, row, x }) {
  return box && h('g.box', { class: box.kind, transform: `translate(${x} ${row * ROW_HEIGHT})` },
    h('title', `${box.name}: ${box.note}`),
    h('rect', { x: -BOX.width / 2, ...BOX, rx: box.kind === 'input' ? 20 : 8 }),
    h('text', { y: 17 }, format.shorten(box.name, 21)),
    h('text.note', { y: 31 }, format.shorten(box.note, 27)));
}

/** @param {Summary} summary */
export function layerGraph(summary) {
  const rows = assignRows(boxesOf(summary));
  rows.forEach(arrange);
  const places = rows.flat();
  const left = places.reduce((least, place) => Math.min(least, place.x - halfWidth(place)), 0) - 2;
  const width = places.reduce((most, place) => Math.max(most, place.x + halfWidth(place)), 0) + 2 - left;
  const height = (rows.length - 1) * ROW_HEIGHT + BOX.height + 4;
  const frame = { width, height, viewBox: `${left} -2 ${width} ${height}`, role: 'img', 'aria-label': 'Layer graph' };
  return h('div.scroller.graph', h('svg', frame, places.map(drawConnections), places.map(drawBox)));
}
