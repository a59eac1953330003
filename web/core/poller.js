import { expectProblem } from './api.js';
import { redraw } from './dom.js';

const LIVE_MILLISECONDS = 500;
const IDLE_MILLISECONDS = 2500;

/** @type {Set<Poller>} */
const pollers = new Set();

/** Calls a function again and again while the tab is visible, and never twice at once. */
export class Poller {
  /** @param {() => Promise<boolean | void>} load resolves to true if what it loaded is changing fast */
  constructor(load) {
    this.load = load;
    this.timer = 0;
    this.isLoading = false;
    this.isStale = false;
    this.hasLoaded = false;
    /** @type {import('./api.js').Problem | null} */
    this.problem = null;
    pollers.add(this);
  }

  async poll() {
    clearTimeout(this.timer);
    this.isStale = this.isLoading;
    if (this.isLoading || document.hidden || !pollers.has(this)) return;
    this.isLoading = true;
    const start = performance.now();
    let pause = IDLE_MILLISECONDS;
    try {
      if (await this.load()) pause = LIVE_MILLISECONDS;
      this.problem = null;
      this.hasLoaded = true;
    } catch (error) {
      this.problem = expectProblem(error);
    } finally {
      this.isLoading = false;
      // A slow service is asked less often.
      pause = Math.max(pause, Math.min(2 * (performance.now() - start), 2 * IDLE_MILLISECONDS));
      this.timer = setTimeout(() => this.poll(), this.isStale ? 0 : pause);
      redraw();
    }
  }

  stop() {
    pollers.delete(this);
  }
}

/** Loads everything on the page again, as after a change. */
export function pollNow() {
  return Promise.all([...pollers].map(poller => poller.poll()));
}

document.addEventListener('visibilitychange', pollNow);
