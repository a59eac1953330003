# The tests of Parquet and Arrow write their files with the Python library that comes with Apache Arrow.
.PHONY: test-arrow test-arrow-sanitized
EXTRA_TESTS += test-arrow test-arrow-sanitized

test-arrow: $(BUILD)/traind
	@$(RUN_HTTP_TESTS) $(or $(TESTS),interop_arrow)

test-arrow-sanitized:
	@$(MAKE) test-arrow SANITIZE=address
