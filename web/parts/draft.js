// A spec that is being written. Its text is the one truth: the form's fields read from it and write to it.

import { expectProblem, send } from '../core/api.js';
import { redraw } from '../core/dom.js';
import { isObject, parse, pretty, setValueAt, valueAt } from '../core/json.js';

const PAUSE_MILLISECONDS = 250;

export class Draft {
  /**
   * @param {string} key under which the text outlives a reload of the page
   * @param {Spec} initial
   */
  constructor(key, initial) {
    this.key = `traind.draft.${key}`;
    this.initial = initial;
    this.text = '';
    /** The last text that parsed. @type {Spec} */
    this.spec = initial;
    this.syntaxError = '';
    /** @type {Mistake[]} */
    this.mistakes = [];
    /** What the service would make of it. @type {Validation | null} */
    this.validation = null;
    this.checkedText = '';
    this.isChecking = false;
    this.timer = 0;
    this.setText(sessionStorage.getItem(this.key) || pretty(initial));
  }

  /** @param {string} text */
  setText(text) {
    this.text = text;
    try {
      const parsed = parse(text);
      this.syntaxError = isObject(parsed) ? '' : 'A spec is an object.';
      if (!this.syntaxError) this.spec = parsed;
    } catch (error) {
      this.syntaxError = /** @type {SyntaxError} */ (error).message;
    }
    try {
      sessionStorage.setItem(this.key, text);
    } catch (error) {
      this.forget(); // it is too large, and an older text must not come back in its place
    }
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.check(), PAUSE_MILLISECONDS);
  }

  /** @param {[string[], unknown][]} changes keys with their new values; `undefined` removes one */
  change(...changes) {
    for (const [keys, value] of changes) setValueAt(this.spec, keys, value);
    this.setText(pretty(this.spec));
  }

  /** @param {string[][]} paths the keys of each member to remove, if it is there */
  remove(paths) {
    for (const keys of paths) {
      if (valueAt(this.spec, keys) !== undefined) this.change([keys, undefined]);
    }
  }

  reset() {
    this.setText(pretty(this.initial));
  }

  forget() {
    sessionStorage.removeItem(this.key);
  }

  /** Before a target is picked there is nothing to complain about. */
  isCheckable() {
    return !this.syntaxError && (this.spec.target !== undefined || Object.keys(this.spec).length > 1);
  }

  /** The text as it was typed, on one line. Parsing it would hide a repeated key. */
  body() {
    return this.text.replace(/\n\s*/g, ' ').replace(/^{ | }\s*$/g, brace => brace.trim());
  }

  /** Validation reads the whole dataset, so only one is asked for at a time. */
  async check() {
    const text = this.text;
    if (this.isChecking || text === this.checkedText) return;
    this.isChecking = true;
    try {
      const call = { method: 'POST', path: 'v1/jobs/validate', json: this.body() };
      this.validation = this.isCheckable() ? await send(call) : null;
      this.mistakes = [];
    } catch (error) {
      const { status, mistakes, message } = expectProblem(error);
      if (status === 0 || status === 401) return; // the view asks again once the service answers
      this.validation = null;
      this.mistakes = mistakes.length > 0 ? mistakes : [{ pointer: '', detail: message }];
    } finally {
      this.isChecking = false;
      redraw();
    }
    this.checkedText = text;
    await this.check();
  }

  /** @param {string[]} keys */
  mistakesAt(keys) {
    const pointer = `/${keys.join('/')}`;
    return this.mistakes.filter(mistake => `${mistake.pointer}/`.startsWith(`${pointer}/`)).map(({ detail }) => detail);
  }
}
