# Real pretrained models, against transformers. It needs the hub, and so is no part of `make test`.
.PHONY: test-pretrained
test-pretrained: $(BUILD)/traind $(filter build/%,$(BENCH_PYTHON))
	@TRAIND=$(BUILD)/traind $(BENCH_PYTHON) tests/http/run.py $(or $(TESTS),hub_models)
