// A tensor that is a picture, shown as one.

import { h } from '../core/dom.js';

const LEAST_SIDE = 8;

/** @typedef {(number | number[])[][]} Pixels rows of grey levels, or of channels */

class PictureElement extends HTMLElement {
  constructor() {
    super();
    /** @type {Pixels | undefined} */
    this.pixels = undefined;
  }

  get content() {
    return this.pixels;
  }

  set content(pixels) {
    this.pixels = pixels;
    this.replaceChildren(pixels ? paint(pixels) : '');
  }
}

customElements.define('tensor-picture', PictureElement);

/**
 * The darkest value is black and the brightest white, since floats may be on any scale.
 * @param {Pixels} pixels
 */
function paint(pixels) {
  const [width, height] = [pixels[0].length, pixels.length];
  const values = pixels.flat(2);
  const channels = values.length / (width * height);
  const lowest = values.reduce((least, value) => Math.min(least, value));
  const range = values.reduce((most, value) => Math.max(most, value)) - lowest || 1;
  const image = new ImageData(width, height);
  image.data.set(image.data.map((_, index) => {
    const [pixel, channel] = [Math.floor(index / 4), index % 4];
    return channel === 3 ? 255 : 255 * (values[pixel * channels + channel % channels] - lowest) / range;
  }));
  const canvas = Object.assign(document.createElement('canvas'), { width, height });
  /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d')).putImageData(image, 0, 0);
  return canvas;
}

/**
 * Nothing, unless the column's shape is that of a grey or a colour picture.
 * @param {Column} column
 * @param {unknown} cell
 */
export function picture({ name, shape }, cell) {
  const [height, width, channels = 1, ...others] = shape;
  const isPicture = Math.min(height, width) >= LEAST_SIDE && [1, 3].includes(channels) && others.length === 0;
  return isPicture && Array.isArray(cell) && h('tensor-picture', { content: cell, role: 'img', 'aria-label': name });
}
