// Numbers, times and names as people read them.

export const ABSENT = '–';

/** @type {Record<string, string>} */
const METRIC_NAMES = {
  auc: 'AUC', f1: 'F1', macro_f1: 'Macro F1', rmse: 'RMSE', mae: 'MAE', mase: 'MASE', r2: 'R²', nlpd: 'NLPD',
};

/** @typedef {number | null | undefined} MaybeNumber */

const wholeFormat = new Intl.NumberFormat('en');
const compactFormat = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/**
 * @param {MaybeNumber} value
 * @param {number} digits how many are significant
 */
export function number(value, digits = 4) {
  if (typeof value !== 'number') return ABSENT;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e9)) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, 'e');
  if (Number.isInteger(value) || size >= 1000) return wholeFormat.format(Math.round(value));
  return value.toPrecision(Math.max(digits, Math.ceil(Math.log10(size + 1))));
}

/** @param {number} value */
export function compact(value) {
  return compactFormat.format(value);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${wholeFormat.format(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {MaybeNumber} share */
export function percent(share) {
  if (typeof share !== 'number') return ABSENT;
  return `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${number(count / 1000 ** power, 3)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

/** @param {MaybeNumber} seconds */
export function duration(seconds) {
  if (typeof seconds !== 'number') return ABSENT;
  if (seconds > 0 && seconds < 0.1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  const hours = Math.floor(whole / 3600);
  return hours < 48 ? `${hours} h ${Math.floor(whole / 60) % 60} min` : plural(Math.round(hours / 24), 'day');
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString();
}

/** @param {(number | null)[] | string} dimensions */
export function shape(dimensions) {
  return typeof dimensions === 'string' ? dimensions : dimensions.filter(size => size !== null).join(' × ');
}

/**
 * A code such as "early_stopping" in words.
 * @param {string} code
 */
export function words(code) {
  return code.charAt(0).toUpperCase() + code.slice(1).replace(/_/g, ' ');
}

/** @param {string} metric */
export function metricName(metric) {
  return METRIC_NAMES[metric] || words(metric);
}

/**
 * @param {string} text
 * @param {number} length
 */
export function shorten(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

/**
 * A cell or a setting on one short line.
 * @param {unknown} value
 */
export function brief(value) {
  if (value === null || value === undefined) return ABSENT;
  return shorten(typeof value === 'string' ? value : JSON.stringify(value), 120);
}
