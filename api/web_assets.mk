# Embeds web/ and Chart.js in the binary, as the table WEB_ASSETS of web_assets.h.
CHART_JS ?= /usr/share/javascript/chart.js/chart.min.js

WEB_TYPE.html := text/html; charset=utf-8
WEB_TYPE.css := text/css; charset=utf-8
WEB_TYPE.js := text/javascript; charset=utf-8
WEB_TYPE.svg := image/svg+xml

WEB_FILES := $(sort $(filter %.html %.css %.js %.svg,$(shell find web -type f))) $(CHART_JS)
WEB_TABLE := $(BUILD)/generated/web_asset_table.c
SERVER_OBJECTS += $(call objects,$(WEB_TABLE))

web_path = $(if $(filter web/index.html,$1),/,/assets/$(if $(filter web/%,$1),$(1:web/%=%),chart.min.js))
web_entry = printf '{"%s", "%s", (const unsigned char *)\n' '$(call web_path,$1)' '$(WEB_TYPE$(suffix $1))' && \
    od -An -v -tx1 -w32 $1 | sed 's/ /\\x/g; s/.*/"&"/' && echo ", $$(wc -c <$1)},"

# The folders are prerequisites too, so that removing a file removes it from the table.
$(WEB_TABLE): $(WEB_FILES) $(shell find web -type d) api/web_assets.mk
	@mkdir -p $(@D)
	@{ echo '#include "api/web_assets.h"' && echo 'const WebAsset WEB_ASSETS[] = {' && \
	    $(foreach file,$(WEB_FILES),$(call web_entry,$(file)) &&) echo '{0}};'; } >$@

$(CHART_JS):
	@echo '$@ is missing: install libjs-chart.js, or set CHART_JS to a copy of Chart.js 3' >&2; exit 1
