# make test-certbot runs the slow tests with real certbot: migrations, plugins and crashes.
# With EXHAUSTIVE=1, they use both Debian's certbot and the latest, at every crash point.

THOROUGH_SUITES += test-certbot

.PHONY: test-certbot
test-certbot: all venv
	BATCHRSA_EXHAUSTIVE=$(EXHAUSTIVE) $(PYTEST) -n 0 tests/certbot $(PYTEST_FLAGS)
