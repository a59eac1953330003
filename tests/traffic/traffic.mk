# Records what passes between two network namespaces, which needs root, and so is no part of make test.
.PHONY: test-traffic
test-traffic:
	@docker/install.sh build traffic
	@$(MAKE) $(BUILD)/traind
	@$(AS_ROOT) unshare --net env TRAIND=$(BUILD)/traind SANITIZE=$(SANITIZE) PYTHONPATH=tests/http \
	    $(PYTHON) -B -m unittest discover --verbose -s tests/traffic
