# make demo
# make bench [TOPICS="load signatures"] [BENCH_FLAGS="--setting avx2 --rounds 5"]
# make bench-record [TOPICS=...]   the same, kept in docs/results.json and the docs
# make bench-docs                  writes the docs' tables and charts from docs/results.json

BENCH_ENV = BATCHRSA_BUILD="$(abspath $(BUILD))" \
	PYTHONPATH=bench/topics:tests/support:tests/support/hosts:tests/support/tls
BENCH_PYTHON = $(BENCH_ENV) $(VENV_PYTHON) -B

# The topic aws_lc needs the fixture, and a client whose OpenSSL has X25519MLKEM768.
BENCH_HAS_AWS_LC = $(and $(filter aws_lc,$(or $(TOPICS),aws_lc)),$(HAS_AWS_LC_TOOLS))
HYBRID_LOADGEN = $(if $(NEWEST_OPENSSL),$(NEWEST_BUILD),$(abspath $(BUILD)))/bin/batchrsa-loadgen

.PHONY: demo bench bench-record bench-docs

# The demo uses only the standard library, so it downloads no Python package.
demo: check-python
	@tools/packages install build nginx demo
	@echo "Building..."
	@$(PARALLEL_MAKE) all
	@$(BENCH_ENV) $(PYTHON) -B bench/demo.py

bench: venv
	@tools/packages install build nginx demo bench
	@$(PARALLEL_MAKE) all $(BUILD)/tests/time-openssl $(BUILD)/tests/time-locks.so \
		$(BUILD)/tests/link-relay
	@$(if $(BENCH_HAS_AWS_LC),tools/packages install aws-lc && $(PARALLEL_MAKE) aws-lc $(HYBRID_LOADGEN))
	@BATCHRSA_PEERS="$(abspath $(PEERS))" BATCHRSA_AWS_LC="$(AWS_LC_PREFIX)" \
		BATCHRSA_HYBRID_LOADGEN="$(HYBRID_LOADGEN)" $(BENCH_PYTHON) bench/run.py $(BENCH_FLAGS) $(TOPICS)

# The topics whose tables the docs show.
bench-record: TOPICS = load targets signatures handshakes aws_lc scheduler paper tokens cooperative \
	fleet
bench-record: override BENCH_FLAGS += --record
bench-record: bench

bench-docs: venv
	@$(BENCH_PYTHON) bench/report.py

$(BUILD)/tests/time-locks.so: bench/timers/locks.c
	@mkdir -p $(@D)
	$(CC) -std=c23 -D_GNU_SOURCE -O2 -fPIC -shared $< -o $@
