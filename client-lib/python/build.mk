# The Python client. Its protobuf code is committed, so that pip can install it from a clone.

PYTHON_CLIENT := client-lib/python/batchrsa

.PHONY: python-protobuf test-free-threaded

TYPED_PYTHON += $(filter-out %_pb2.py,$(wildcard $(PYTHON_CLIENT)/*.py))

# make test-free-threaded runs the interruption tests on conda-forge's newest interpreter without
# the GIL. That is Python 3.14, so the client avoids syntax and calls that are new in 3.15.
FREE_THREADED := $(abspath $(BUILD))/conda-free-threaded
THOROUGH_SUITES += test-free-threaded

$(FREE_THREADED)/requirements.ok: tests/requirements.txt
	micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge \
		'python=3.14.*=*_cp314t' pip
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
		--constraint $< asn1crypto cryptography protobuf
	@touch $@

ifeq ($(shell command -v micromamba),)
test-free-threaded:
	@$(call skip_suite,test-free-threaded needs micromamba in PATH)
else
test-free-threaded: $(FREE_THREADED)/requirements.ok $(BUILD)/bin/batchrsa $(BUILD)/bin/batchrsad venv
	BATCHRSA_FREE_THREADED_PYTHON=$(FREE_THREADED)/bin/python \
		$(PYTEST) -n 0 tests/system/python/test_python_interruption.py $(PYTEST_FLAGS)
endif

# After a change to batchrsa.proto. grpcio-tools has a current protoc; Debian's generates code for
# protobuf 3. The output needs a protobuf release no older than the generator.
python-protobuf: venv
	$(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
		--target $(BUILD)/grpcio-tools grpcio-tools==1.86.1
	PYTHONPATH=$(BUILD)/grpcio-tools $(VENV_PYTHON) -m grpc_tools.protoc -Iproto \
		--python_out=$(PYTHON_CLIENT) --pyi_out=$(PYTHON_CLIENT) batchrsa.proto
