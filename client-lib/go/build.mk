# The Go client. Its protobuf code is committed, so that a clone is a complete module.

GO ?= go
GO_MODULE := batchrsa.invalid/batchrsa

.PHONY: test-go lint-go go-protobuf

EXTRA_SUITES += test-go
lint-extra: lint-go

test-go: $(BUILD)/bin/batchrsa $(BUILD)/bin/batchrsad
	cd client-lib/go && BATCHRSA_BUILD=$(abspath $(BUILD)) $(GO) test -race -count=1 -vet=off -v . \
		$(GO_TEST_RESULTS)

lint-go:
	cd client-lib/go && $(GO) vet ./...
	! "$$($(GO) env GOROOT)/bin/gofmt" -l client-lib/go | grep .

# After a change to batchrsa.proto.
go-protobuf:
	protoc -Iproto --plugin=protoc-gen-go="$$($(GO) -C client-lib/go tool -n protoc-gen-go)" \
		--go_out=client-lib/go \
		--go_opt=module=$(GO_MODULE),Mbatchrsa.proto=$(GO_MODULE)/internal/wire batchrsa.proto
