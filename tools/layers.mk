# The layers of docs/architecture.md, checked in the include lines and in the object files' symbols.

.PHONY: lint-layers test-layers
EXTRA_SUITES += test-layers

lint-layers: check-python
	$(PYTHON) -B tools/layers.py

test-layers: check-python all
	$(PYTHON) -B tools/symbols.py $(BUILD)/obj
