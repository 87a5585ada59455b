# make soak [SOAK_FLAGS="--requests 1000000"]

.PHONY: soak

soak: $(addprefix $(BUILD)/bin/,batchrsad batchrsa batchrsa-loadgen) venv
	@$(BENCH_PYTHON) tests/soak/soak.py $(SOAK_FLAGS)

TYPED_PYTHON += tests/soak/soak.py tests/support/hosts/activation.py
