// Chart.js as an element that draws a Plot, in the colours of the theme.

import { h } from '../core/dom.js';
import * as format from '../core/format.js';
import { themeEvents } from '../core/theme.js';

/** @typedef {{x: number, y: number, low?: number}} Point a band reaches from `low` to y */

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {Point[]} points
 * @property {string} colour the name of a CSS variable
 * @property {'line' | 'dashes' | 'dots' | 'guide' | 'band'} [style] a guide is a line to compare with, not data
 * @property {boolean} [isBold] its dots stand out
 */

/**
 * @typedef {object} Plot
 * @property {string} xLabel x counts epochs or steps, unless a series is of dots
 * @property {string[]} [xNames] what each whole x stands for, such as a date
 * @property {string} yLabel
 * @property {Series[]} series
 * @property {{x: number, label?: string}[]} [marks] vertical lines
 * @property {boolean} [isLogarithmic]
 * @property {number} [xEnd] leaves room for what is yet to come
 */

/** @param {number} value */
function tickLabel(value) {
  if (Math.abs(value) >= 1e5 && Math.abs(value) < 1e15) return format.compact(value);
  const isPlain = value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e15);
  return isPlain ? value.toLocaleString('en', { maximumSignificantDigits: 6 }) : format.number(value, 2);
}

/** @typedef {{min: number, max: number, width: number, ticks: {value: number}[]}} Scale */

/**
 * The multiples of a round number that lie in a range.
 * @param {{min: number, max: number}} range
 * @param {number} leastStep
 */
function roundValues({ min, max }, leastStep) {
  const power = 10 ** Math.floor(Math.log10(leastStep));
  const step = power * ([1, 2, 5].find(factor => factor * power >= leastStep) || 10);
  const first = Math.ceil(min / step);
  return Array.from({ length: Math.floor(max / step) - first + 1 }, (_, index) => (first + index) * step);
}

/**
 * Chart.js would count on from the first value (1, 6, 11); round numbers read better.
 * @param {Scale} scale
 */
function placeCountingTicks(scale) {
  const leastStep = Math.max(1, (scale.max - scale.min) / Math.max(4, scale.width / 90));
  scale.ticks = roundValues(scale, leastStep).map(value => ({ value }));
}

/**
 * Ticks for an axis of names, far enough apart for the longest.
 * @param {string[]} names
 */
function namedAxis(names) {
  const pixels = 40 + 7 * Math.max(...names.map(name => name.length));
  const afterBuildTicks = (/** @type {Scale} */ scale) => {
    const step = Math.ceil(names.length / Math.max(2, scale.width / pixels));
    scale.ticks = names.map((_, value) => ({ value })).filter(({ value }) => value % step === Math.floor(step / 2));
  };
  return { min: 0, max: names.length - 0.5, afterBuildTicks, title: { display: false } };
}

/**
 * Chart.js would widen the axis to a power of ten, which can leave half of it empty.
 * @param {Series[]} series
 */
function logarithmicAxis(series) {
  const heights = series.flatMap(({ points }) => points.map(point => point.y)).filter(y => y > 0);
  if (heights.length === 0) return { type: 'logarithmic' };
  const [lowest, highest] = [Math.min(...heights), Math.max(...heights)];
  const margin = Math.max(1.001, (highest / lowest) ** 0.04);
  const range = { min: lowest / margin, max: highest * margin };
  const exponents = { min: Math.floor(Math.log10(range.min)), max: Math.log10(range.max) };
  const decades = Math.log10(range.max / range.min);
  const values = decades < 1 ? roundValues(range, (range.max - range.min) / 7)
    : roundValues(exponents, Math.max(1, decades / 8))
      .flatMap(exponent => (decades < 3 ? [1, 2, 5] : [1]).map(factor => factor * 10 ** exponent));
  const ticks = values.filter(value => value >= range.min && value <= range.max).map(value => ({ value }));
  return { type: 'logarithmic', ...range, afterBuildTicks: (/** @type {Scale} */ scale) => (scale.ticks = ticks) };
}

/**
 * @param {string} colour as rgb()
 * @param {number} opacity
 */
function translucent(colour, opacity) {
  return colour.replace('rgb', 'rgba').replace(')', `, ${opacity})`);
}

/** A Chart.js plugin that draws a plot's marks. */
const marksPlugin = {
  id: 'marks',
  /**
   * @param {any} chart
   * @param {unknown} _event
   * @param {{marks: NonNullable<Plot['marks']>, colour: string, font: string}} options
   */
  beforeDatasetsDraw({ ctx: context, chartArea: area, scales }, _event, { marks, colour, font }) {
    context.save();
    Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 1, font: `11px ${font}` });
    context.setLineDash([2, 3]);
    for (const mark of marks) {
      const x = Math.round(scales.x.getPixelForValue(mark.x)) + 0.5;
      context.beginPath();
      context.moveTo(x, area.top);
      context.lineTo(x, area.bottom);
      context.stroke();
      context.textAlign = x > area.right - 90 ? 'right' : x < area.left + 45 ? 'left' : 'center';
      if (mark.label) context.fillText(mark.label, x, area.top - 6);
    }
    context.restore();
  },
};

class PlotElement extends HTMLElement {
  constructor() {
    super();
    /** @type {Plot | undefined} */
    this.plot = undefined;
    /** @type {any} */
    this.chart = null;
    this.draw = this.draw.bind(this);
  }

  get content() {
    return this.plot;
  }

  set content(plot) {
    this.plot = plot;
    this.draw();
  }

  connectedCallback() {
    themeEvents.addEventListener('change', this.draw);
    this.draw();
  }

  disconnectedCallback() {
    themeEvents.removeEventListener('change', this.draw);
    if (this.chart) this.chart.destroy();
    this.chart = null;
    this.replaceChildren();
  }

  /**
   * A canvas understands neither var() nor light-dark(), so the element resolves them.
   * @param {string} name
   */
  colour(name) {
    this.style.color = `var(--${name})`;
    return getComputedStyle(this).color;
  }

  /**
   * @param {Series} series
   * @param {Plot} plot
   */
  toDataset({ label, points, colour, style = 'line', isBold }, plot) {
    const shown = plot.isLogarithmic ? points.filter(point => point.y > 0) : points;
    const resolved = this.colour(colour);
    const isDots = style === 'dots';
    const radius = isBold ? 5 : 3;
    return {
      label,
      data: shown,
      isGuide: style === 'guide',
      showLine: !isDots,
      borderColor: resolved,
      backgroundColor: isDots && !isBold ? translucent(resolved, 0.45) : resolved,
      borderWidth: { line: 2, dashes: 1.5, dots: 0, guide: 1.25, band: 0 }[style],
      borderDash: style === 'dashes' || style === 'guide' ? [5, 4] : [],
      borderJoinStyle: 'round',
      pointRadius: style !== 'guide' && (isDots || shown.length <= 12) ? radius : 0,
      pointHoverRadius: style === 'guide' ? 0 : radius + 1,
      clip: 8,
    };
  }

  /**
   * Its upper edge is filled down to its lower one. A band of one step is given some width.
   * @param {Series} series
   */
  toBand({ label, points, colour }) {
    const upper = points.length === 1 ? [-0.4, 0.4].map(shift => ({ ...points[0], x: points[0].x + shift })) : points;
    const edge = { label, showLine: true, borderWidth: 0, pointRadius: 0, pointHoverRadius: 0 };
    return [
      { ...edge, data: upper, fill: '+1', backgroundColor: translucent(this.colour(colour), 0.18) },
      { ...edge, data: upper.map(({ x, low }) => ({ x, y: low })), isGuide: true },
    ];
  }

  /** @param {Plot} plot */
  toOptions(plot) {
    const font = { family: getComputedStyle(this).fontFamily, size: 11 };
    const color = this.colour('muted');
    const line = this.colour('line');
    const isScatter = plot.series.some(series => series.style === 'dots');
    const names = plot.xNames;
    const nameAt = (/** @type {number} */ x) => (names ? names[Math.round(x)] : `${plot.xLabel} ${format.number(x)}`);
    /** @type {(text: string, maxTicksLimit: number, callback?: (value: number) => string) => object} */
    const axis = (text, maxTicksLimit, callback = tickLabel) => ({
      title: { display: true, text, color, font, padding: 2 },
      ticks: { color, font, maxTicksLimit, callback, maxRotation: 0, padding: 6, autoSkipPadding: 12 },
      grid: { color: line, drawBorder: false, drawTicks: false },
    });
    const counting = { bounds: 'data', suggestedMax: plot.xEnd, afterBuildTicks: placeCountingTicks };
    const heights = plot.isLogarithmic ? logarithmicAxis(plot.series) : { type: 'linear' };
    const callbacks = {
      title: (/** @type {{raw: Point}[]} */ [item]) => (item ? nameAt(item.raw.x) : ''),
      label: (/** @type {{raw: Point, dataset: Series}} */ { raw, dataset }) =>
        ` ${isScatter ? plot.yLabel : dataset.label}: ` +
        [raw.low, raw.y].filter(value => value !== undefined).map(value => format.number(value)).join(' to '),
    };
    const filter = (/** @type {{dataset: {isGuide: boolean}}} */ item) => !item.dataset.isGuide;
    return {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      layout: { padding: { top: 18, right: 6 } },
      interaction: { mode: 'nearest', axis: isScatter ? 'xy' : 'x', intersect: false },
      scales: {
        x: names ? { ...axis(plot.xLabel, 12, nameAt), type: 'linear', ...namedAxis(names) }
          : { ...axis(plot.xLabel, 12), type: 'linear', ...(isScatter ? {} : counting) },
        y: { ...axis(plot.yLabel, this.clientHeight < 200 ? 4 : 8), ...heights },
      },
      plugins: {
        legend: { display: false },
        marks: { marks: plot.marks || [], colour: color, font: font.family },
        tooltip: { callbacks, filter, titleFont: font, bodyFont: font },
      },
    };
  }

  draw() {
    const plot = this.plot;
    if (!plot || !this.isConnected) return;
    const toDatasets = (/** @type {Series} */ series) =>
      (series.style === 'band' ? this.toBand(series) : this.toDataset(series, plot));
    const data = { datasets: plot.series.map(toDatasets).flat() };
    const options = this.toOptions(plot);
    if (this.chart) {
      Object.assign(this.chart, { data, options }).update();
    } else {
      const canvas = this.appendChild(document.createElement('canvas'));
      this.chart = new Chart(canvas, { type: 'scatter', data, options, plugins: [marksPlugin] });
    }
  }
}

customElements.define('plot-area', PlotElement);

/**
 * What a screen reader gets in place of the picture.
 * @param {Plot} plot
 */
function describe({ xLabel, yLabel, series, marks = [] }) {
  const summaries = series.map(({ label, points, style }) => (style === 'dots' || points.length === 0
    ? `${label}: ${format.plural(points.length, 'point')}`
    : `${label} ends at ${format.number(points[points.length - 1].y)}`));
  return [`${yLabel} by ${xLabel.toLowerCase()}`, ...summaries, ...marks.map(mark => mark.label)]
    .filter(Boolean).join('. ');
}

/**
 * @param {string} colour
 * @param {Series['style']} [style]
 */
export function swatch(colour, style) {
  return h('span.swatch', { class: style, style: { color: `var(--${colour})` } });
}

/**
 * @param {Plot} plot
 * @param {Series[]} legend
 */
export function chart(plot, legend = plot.series) {
  const entries = legend.map(({ label, colour, style }) => h('span', swatch(colour, style), label));
  return h('figure.chart',
    h('plot-area', { content: plot, role: 'img', 'aria-label': describe(plot) }),
    entries.length > 1 && h('figcaption', entries));
}
