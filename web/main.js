// The frame around the views: it opens the one that the address names, keeps it fresh, and says what is in its way.

import { connection, expectProblem, get, send, setToken } from './core/api.js';
import { h, mount, redraw } from './core/dom.js';
import { Poller } from './core/poller.js';
import { currentSegments, href } from './core/route.js';
import { isDark, themeEvents, toggleTheme } from './core/theme.js';
import { closeDialog, dialog } from './parts/dialog.js';
import { tokenPrompt } from './parts/token_prompt.js';
import { button, emptyState, problemNotice } from './parts/widgets.js';
import { compareView } from './views/compare.js';
import { datasetView, datasetsView } from './views/datasets.js';
import { jobView } from './views/job.js';
import { jobsView } from './views/jobs.js';
import { modelView, modelsView } from './views/models.js';
import { chooseDataView, copyJobView, trainDatasetView } from './views/new_job.js';
import { shareView, sharesView } from './views/shares.js';
import { sweepView, sweepsView } from './views/sweeps.js';
import { tokensView } from './views/tokens.js';

/** @typedef {import('./core/route.js').View} View */

const ROUTES = new Map(/** @type {[string, (id: string) => View][]} */ ([
  ['jobs', jobsView],
  ['jobs/*', jobView],
  ['jobs/*/copy', copyJobView],
  ['sweeps', sweepsView],
  ['sweeps/*', sweepView],
  ['compare', compareView],
  ['new', chooseDataView],
  ['datasets', datasetsView],
  ['datasets/*', datasetView],
  ['datasets/*/train', trainDatasetView],
  ['models', modelsView],
  ['models/*', modelView],
  ['shares', sharesView],
  ['shares/*', shareView],
  ['tokens', tokensView],
]));
const SECTIONS = [
  ['jobs', 'Jobs'], ['sweeps', 'Sweeps'], ['compare', 'Compare'], ['datasets', 'Datasets'], ['models', 'Models'],
  ['shares', 'Shares'], ['tokens', 'Tokens'],
];

/** @type {{key: string, section: string, view: View, poller: Poller}} */
let current;
/** @type {System | null} */
let system = null;
/** Where each view was scrolled to, for the browser's back button. @type {Map<string, number>} */
const scrollPositions = new Map();

/** @param {string} reason */
function notFound(reason) {
  return emptyState('Not found', reason, h('a', { href: href(['jobs']) }, 'Go to the jobs'));
}

/** @returns {View} */
function unknownView() {
  return { title: () => 'Not found', load: async () => {}, render: () => notFound('No view has this address.') };
}

function focusMain() {
  /** @type {HTMLElement} */ (document.querySelector('main')).focus({ preventScroll: true });
}

async function navigate() {
  const [section = 'jobs', id, ...rest] = currentSegments();
  const key = JSON.stringify([section, id, rest]);
  const isRevisit = history.state !== null;
  history.replaceState({}, '');
  closeDialog();
  redraw();
  if (current && current.key === key) {
    if (!isRevisit) scrollTo(0, 0);
    await current.poller.poll();
    return;
  }

  const isFirst = !current;
  if (current) {
    current.poller.stop();
    scrollPositions.set(current.key, scrollY);
  }
  const view = (ROUTES.get([section, id && '*', ...rest].filter(Boolean).join('/')) || unknownView)(id);
  current = { key, section, view, poller: new Poller(view.load) };
  if (!isFirst) focusMain();
  await current.poller.poll();
  if (current.key === key) scrollTo(0, (isRevisit && scrollPositions.get(key)) || 0);
}

function forgetToken() {
  setToken('', false);
  location.reload();
}

/** A link cannot carry the token. */
function openApiLink() {
  const download = () => send({ path: 'openapi.json', saveAs: 'openapi.json' }).catch(expectProblem);
  return connection.token ? button('OpenAPI', download, 'small') : h('a', { href: 'openapi.json' }, 'OpenAPI');
}

function topBar() {
  const links = SECTIONS.map(([section, label]) =>
    h('a', { href: href([section]), 'aria-current': section === current.section && 'page' }, label));
  const theme = `Switch to the ${isDark() ? 'light' : 'dark'} theme`;
  return h('header.bar', h('div',
    h('button.button.skip', { onclick: focusMain }, 'Skip to the content'),
    h('a.brand', { href: href([]) }, h('img', { src: 'assets/icon.svg', alt: '' }), 'traind'),
    h('nav', { 'aria-label': 'Sections' }, links),
    h('button.theme', { onclick: toggleTheme, 'aria-label': theme, title: theme }, h('span')),
    h('a.button.primary', { href: href(['new']) }, 'New job')));
}

function content() {
  const { view, poller: { problem, hasLoaded } } = current;
  if (connection.needsToken) return tokenPrompt();
  if (problem && problem.status === 404) return notFound(problem.message);
  return [
    problem && problem.status !== 0 && problem.status !== 401 && problemNotice(problem),
    hasLoaded ? view.render() : !problem && h('p.placeholder.loading', 'Loading…'),
  ];
}

function render() {
  document.title = current.poller.hasLoaded ? `${current.view.title()} · traind` : 'traind';
  return [
    topBar(),
    !connection.isReachable && h('div.offline', { role: 'alert' },
      h('strong', 'The service is unreachable. '), 'This page keeps trying, and carries on when it is back.'),
    h('main', { tabindex: -1 }, h('div.stack.loose', { key: current.key }, content())),
    h('footer.end', system && [`traind ${system.version}`, openApiLink()],
      connection.token && !connection.needsToken && button('Forget the token', forgetToken, 'small')),
    dialog(),
  ];
}

history.scrollRestoration = 'manual';
addEventListener('hashchange', navigate);
themeEvents.addEventListener('change', redraw);
// A file that misses the drop zone must not replace the page.
for (const type of ['dragover', 'drop']) {
  addEventListener(type, event => {
    const { dataTransfer } = /** @type {DragEvent} */ (event);
    if (dataTransfer && dataTransfer.types.includes('Files')) event.preventDefault();
  });
}

navigate();
// This also notices a lost connection under a view that has nothing more to load.
new Poller(async () => {
  system = await get(['system']);
}).poll();
mount(/** @type {HTMLElement} */ (document.getElementById('page')), render);
