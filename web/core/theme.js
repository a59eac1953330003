// Light or dark: the system's choice, until the user picks the other.

const THEME_KEY = 'traind.theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

/** Fires "change", for what paints its own colours. */
export const themeEvents = new EventTarget();

export function isDark() {
  const chosen = localStorage.getItem(THEME_KEY);
  return chosen ? chosen === 'dark' : systemIsDark.matches;
}

function apply() {
  document.documentElement.dataset.theme = isDark() ? 'dark' : 'light';
  themeEvents.dispatchEvent(new Event('change'));
}

export function toggleTheme() {
  const wantsDark = !isDark();
  if (wantsDark === systemIsDark.matches) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, wantsDark ? 'dark' : 'light');
  apply();
}

systemIsDark.addEventListener('change', apply);
apply();
