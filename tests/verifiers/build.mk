# make test-verifiers checks the table of JWT verifiers in docs/tokens.md against those libraries.
# It needs Go, Java 25 with Maven, and Node.js 26 with npm, which fetch the pinned releases.

VERIFIERS := $(abspath $(BUILD))/verifiers
THOROUGH_SUITES += test-verifiers

.PHONY: test-verifiers lint-verifiers
lint-extra: lint-verifiers

test-verifiers: $(BUILD)/bin/batchrsa $(BUILD)/bin/batchrsad venv $(VERIFIERS)/go/verify \
		$(VERIFIERS)/java/classpath $(VERIFIERS)/node/verify.mjs
	$(PYTEST) -n 0 tests/verifiers $(PYTEST_FLAGS)

lint-verifiers:
	! "$$($(GO) env GOROOT)/bin/gofmt" -l tests/verifiers/go | grep .

$(VERIFIERS)/go/verify: $(call find_files,tests/verifiers/go/*)
	$(GO) -C tests/verifiers/go build -o $@ .

$(VERIFIERS)/java/classpath: tests/verifiers/java/pom.xml
	mvn --quiet --batch-mode --file $< dependency:build-classpath -Dmdep.outputFile=$@
	@touch $@

$(VERIFIERS)/node/verify.mjs: tests/verifiers/node/verify.mjs tests/verifiers/node/package.json
	install -D -m 644 -t $(@D) $^
	npm install --prefix $(@D) --silent --ignore-scripts --no-audit --no-package-lock
