# make install   PREFIX and DESTDIR are as usual; make uninstall takes it away again
# make deb       build/traind_VERSION_ARCHITECTURE.deb
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define TRAIND_VERSION "\(.*\)"/\1/p' api/api.h)
# Debian 12 keeps a package's units under /lib.
UNIT_FOLDER ?= $(PREFIX)/lib/systemd/system

TARGET = $(DESTDIR)$(PREFIX)

# Its commands and options come from --help, so the two cannot differ.
$(BUILD)/traind.1: docker/package/traind.1.in docker/package/help_to_man.awk $(BUILD)/traind
	$(BUILD)/traind --help | awk -v version=$(VERSION) -f docker/package/help_to_man.awk - $< >$@

.PHONY: install uninstall deb package
install: all $(BUILD)/traind.1
	install -D $(BUILD)/traind '$(TARGET)/bin/traind'
	$(foreach module,$(MODULES),install -D -m 644 -t '$(TARGET)/lib/traind' $(module) &&) true
	$(if $(ARROW_MODULE),install -D -m 644 -t '$(TARGET)/share/doc/traind/apache-arrow' $(ARROW_LICENCES))
	install -D -m 644 -t '$(TARGET)/share/man/man1' $(BUILD)/traind.1
	install -D -m 644 docker/package/completion.bash '$(TARGET)/share/bash-completion/completions/traind'
	install -D -m 644 docker/package/sysusers.conf '$(TARGET)/lib/sysusers.d/traind.conf'
	sed 's|@PREFIX@|$(PREFIX)|' docker/package/traind.service | \
	    install -D -m 644 /dev/stdin '$(DESTDIR)$(UNIT_FOLDER)/traind.service'
	for file in README.md $$(find docs -type f); do install -D -m 644 $$file '$(TARGET)'/share/doc/traind/$$file || exit; done
	@echo "Installed traind $(VERSION) in $(TARGET)"

uninstall:
	rm -f '$(TARGET)/bin/traind' '$(TARGET)/share/man/man1/traind.1' '$(TARGET)/lib/sysusers.d/traind.conf' \
	    '$(TARGET)/share/bash-completion/completions/traind' '$(DESTDIR)$(UNIT_FOLDER)/traind.service'
	rm -rf '$(TARGET)/lib/traind' '$(TARGET)/share/doc/traind'

deb:
	@docker/install.sh build package
	@$(MAKE) package

package:
	$(if $(ARROW_MODULE),,$(error A package needs Apache Arrow, which docker/fetch_arrow.sh fetches))
	rm -rf $(BUILD)/package
	$(MAKE) install DESTDIR=$(BUILD)/package/debian/traind PREFIX=/usr UNIT_FOLDER=/lib/systemd/system
	docker/package/make_deb.sh $(BUILD)/package $(VERSION) $(BUILD)
