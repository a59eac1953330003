// A view's address is the URL's fragment, as in "#/jobs/job_1?metric=auc", so the service has one page to serve.

import { address } from './api.js';

/** @typedef {Parameters<typeof address>[1]} Query */

/**
 * @typedef {object} View
 * @property {() => string} title
 * @property {() => Promise<boolean | void>} load is polled; it resolves to true while there is live progress
 * @property {() => Child} render is called only once `load` has succeeded
 */

function currentUrl() {
  return new URL(`route:/view${location.hash.slice(1)}`);
}

/** @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch (error) {
    return segment;
  }
}

export function currentSegments() {
  return currentUrl().pathname.split('/').slice(2).filter(Boolean).map(decode);
}

/** @param {string} name */
export function parameter(name) {
  return currentUrl().searchParams.get(name) || '';
}

/**
 * @param {string[]} segments
 * @param {Query} [query]
 */
export function href(segments, query) {
  return `#/${address(segments, query)}`;
}

/**
 * The address of this view with some parameters changed.
 * @param {Query} changes
 */
export function hrefWith(changes) {
  return href(currentSegments(), { ...Object.fromEntries(currentUrl().searchParams), ...changes });
}

/**
 * @param {string[]} segments
 * @param {Query} [query]
 */
export function go(segments, query) {
  location.hash = href(segments, query);
}

/**
 * Changes parameters without adding to the browser's history.
 * @param {Query} changes
 */
export function setParameters(changes) {
  history.replaceState(history.state, '', hrefWith(changes));
  dispatchEvent(new HashChangeEvent('hashchange'));
}
