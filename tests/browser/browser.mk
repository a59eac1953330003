# Debian's Selenium is installed for Debian's Python, which need not be the first on the path.
BROWSER_PYTHON ?= /usr/bin/python3
RUN_WITH_BROWSER = TRAIND=$(BUILD)/traind PYTHONPATH=tests/http $(BROWSER_PYTHON)
EXTRA_TESTS += test-browser

.PHONY: test-browser lint-web

# TESTS picks some by a part of their names: make test-browser TESTS='Token Compare'
test-browser: $(BUILD)/traind
	@$(RUN_WITH_BROWSER) -m unittest discover -s tests/browser $(TESTS:%=-k %)

docs/page.png: $(BUILD)/traind
	$(RUN_WITH_BROWSER) tests/browser/screenshot.py $@

# Only Debian's own build of Node.js looks for modules where Debian puts them.
lint-web:
	NODE_PATH=/usr/share/nodejs eslint --format unix web
	tsc --project web
