// The new-job form's choice of a rule for the threshold.

import { isObject } from '../core/json.js';
import { field, select } from './widgets.js';

/**
 * Each rule as the form starts it, and the settings that it then has.
 * @type {Record<string, {label: string, start: unknown, settings: {label: string, keys: string[]}[]}>}
 */
const RULES = {
  maximize: { label: 'the best F1', start: 'f1', settings: [] },
  min_recall: { label: 'a recall', start: 0.8, settings: [{ label: 'Least recall', keys: [] }] },
  min_precision: { label: 'a precision', start: 0.8, settings: [{ label: 'Least precision', keys: [] }] },
  costs: {
    label: 'the least cost',
    start: { false_positive: 1, false_negative: 10 },
    settings: [
      { label: 'Cost of a false alarm', keys: ['false_positive'] },
      { label: 'Cost of a miss', keys: ['false_negative'] },
    ],
  },
  threshold: { label: 'a given threshold', start: 0.5, settings: [{ label: 'Threshold', keys: [] }] },
};

/** Makes the fields, which only a task with a threshold has. */
export function createDecisionFields() {
  /** Outlasts the moment in which its number is rubbed out, and the spec has no decision. */
  let chosen = '';

  /**
   * @param {import('./draft.js').Draft} draft
   * @param {Map<string, string>} typed the form's texts, by label
   * @param {(setting: {label: string, keys: string[]}) => Child} settingField
   */
  return (draft, typed, settingField) => {
    const { decision } = draft.spec;
    const resolved = draft.validation ? draft.validation.spec : {};
    const isTyping = chosen && RULES[chosen].settings.some(({ label }) => typed.has(label));
    if (decision || !isTyping) chosen = Object.keys(RULES).find(key => isObject(decision) && key in decision) || '';
    if (!decision && !chosen && !['binary', 'multilabel'].includes(resolved.task)) return null;
    const onChange = (/** @type {string} */ key) => {
      for (const { label } of Object.values(RULES).flatMap(rule => rule.settings)) typed.delete(label);
      draft.change([['decision'], key ? { [key]: JSON.parse(JSON.stringify(RULES[key].start)) } : undefined]);
    };
    const automatic = !decision && resolved.decision && RULES[Object.keys(resolved.decision)[0]].label;
    const isOtherMetric = chosen === 'maximize' && decision.maximize !== 'f1';
    /** @type {[string, string][]} */
    const options = Object.entries(RULES)
      .map(([key, { label }]) => [key, key === chosen && isOtherMetric ? `the best ${decision.maximize}` : label]);
    const errors = draft.mistakes.filter(({ pointer }) => pointer === '/decision').map(({ detail }) => detail);
    return [
      field('Decide by', select(chosen, [['', automatic ? `auto: ${automatic}` : 'auto'], ...options], onChange,
        { name: 'decision', 'aria-invalid': errors.length > 0 }), errors),
      chosen &&
        RULES[chosen].settings.map(({ label, keys }) => settingField({ label, keys: ['decision', chosen, ...keys] })),
    ];
  };
}
