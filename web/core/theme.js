// Light or dark: the system's choice, until the user picks the other.

const THEME_KEY = 'traind.theme';
const preference = matchMedia('(prefers-color-scheme: dark)');
// Read once: Chromium drops the "change" event if a redraw has seen the new value first.
let systemIsDark = preference.matches;

/** Fires "change", for what paints its own colours. */
export const themeEvents = new EventTarget();

export function isDark() {
  const chosen = localStorage.getItem(THEME_KEY);
  return chosen ? chosen === 'dark' : systemIsDark;
}

function apply() {
  document.documentElement.dataset.theme = isDark() ? 'dark' : 'light';
  themeEvents.dispatchEvent(new Event('change'));
}

export function toggleTheme() {
  const wantsDark = !isDark();
  if (wantsDark === systemIsDark) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, wantsDark ? 'dark' : 'light');
  apply();
}

preference.addEventListener('change', event => {
  systemIsDark = event.matches;
  apply();
});
apply();
