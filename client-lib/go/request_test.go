package batchrsa_test

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"batchrsa.invalid/batchrsa"
	"batchrsa.invalid/batchrsa/internal/wire"
)

// startMockDaemon responds to every request with errorCode and message, and records the requests.
func startMockDaemon(t *testing.T, errorCode wire.Error, message string) (*daemon, <-chan *wire.Request) {
	d := newDaemon(t)
	listener := must(net.Listen("unix", d.socket))
	t.Cleanup(func() { listener.Close() })
	requests := make(chan *wire.Request, 1000)
	serve := func(peer net.Conn) {
		defer peer.Close()
		for size := uint32(0); binary.Read(peer, binary.BigEndian, &size) == nil; {
			request := &wire.Request{}
			if body := must(io.ReadAll(io.LimitReader(peer, int64(size)))); proto.Unmarshal(body, request) != nil {
				return
			}
			requests <- request
			body := must(proto.Marshal(&wire.Response{Id: request.Id, Error: errorCode, Message: message}))
			peer.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
		}
	}
	go func() {
		for peer, err := listener.Accept(); err == nil; peer, err = listener.Accept() {
			go serve(peer)
		}
	}()
	return d, requests
}

func TestRequestsCarryTheBatchDelay(t *testing.T) {
	d, requests := startMockDaemon(t, wire.Error_ERROR_UNKNOWN_KEY, "")
	zero, long := new(time.Duration(0)), new(15*time.Millisecond)
	for _, testCase := range []struct{ client, call, expected *time.Duration }{
		{nil, nil, nil}, {zero, nil, zero}, {long, nil, long}, {nil, long, long}, {long, zero, zero}, {zero, long, long},
	} {
		client := batchrsa.New(batchrsa.Options{Socket: d.socket, Timeout: testTimeout, BatchDelay: testCase.client})
		defer client.Close()
		key := must(client.Key(must(batchrsa.ReadPublicKey(public(".ref")))))
		ctx, expected := t.Context(), &wire.Request{}
		if testCase.call != nil {
			ctx = batchrsa.WithBatchDelay(ctx, *testCase.call)
		}
		if testCase.expected != nil {
			expected.BatchDelay = &wire.Request_BatchDelayUs{BatchDelayUs: uint64(testCase.expected.Microseconds())}
		}
		key.SignContext(ctx, make([]byte, 32), crypto.SHA256)
		key.DecryptContext(ctx, make([]byte, 256), nil)
		key.SignJWS(ctx, "RS256", "text")
		for range 3 {
			if actual := (&wire.Request{BatchDelay: (<-requests).BatchDelay}); !proto.Equal(actual, expected) {
				t.Errorf("request has {%v}, expected {%v}", actual, expected)
			}
		}
	}
}

func TestTheDaemonAcceptsABatchDelay(t *testing.T) {
	_, family := startFamily(t)
	for delay, expected := range map[time.Duration]error{0: nil, time.Millisecond: nil, -1: batchrsa.ErrInvalid} {
		expect(t, signAndVerify(batchrsa.WithBatchDelay(t.Context(), delay), family.Next(), "m"), expected)
	}
}

func TestTokenRejectsClaimsThatAreNotAJSONObject(t *testing.T) {
	_, family := startFamily(t)
	for _, claims := range []any{
		nil, map[string]any(nil), (*struct{})(nil), `{"sub":"x"}`, []byte(`{}`), []int{}, 1, true, json.RawMessage(`[]`), func() {},
	} {
		_, err := family.Token(t.Context(), "RS256", claims)
		expectOpError(t, err, batchrsa.ErrInvalid, "claims")
	}
	for _, claims := range []any{map[string]any{}, struct{}{}, &struct{ Sub string }{}, json.RawMessage(" \n{}")} {
		_, err := family.Token(t.Context(), "RS256", claims)
		expect(t, err, nil)
	}
}

func expectOpError(t *testing.T, err, cause error, values ...string) *batchrsa.OpError {
	t.Helper()
	expect(t, err, cause)
	opError, ok := errors.AsType[*batchrsa.OpError](err)
	if !ok {
		t.Fatalf("%v has type %T, expected *OpError", err, err)
	}
	for _, value := range values {
		if !strings.Contains(err.Error(), value) {
			t.Errorf("%q does not contain %q", err, value)
		}
	}
	return opError
}

func TestErrorsNameTheOperationKeySocketAndLimit(t *testing.T) {
	d, _ := startMockDaemon(t, wire.Error_ERROR_NOT_PERMITTED, "detail from the daemon")
	client, key := d.client(t, testTimeout)
	keyID := fmt.Sprintf("%x", sha256.Sum256(must(x509.MarshalPKIXPublicKey(key.Public()))))
	getError := func(_ any, err error) error { return err }
	ctx := t.Context()
	for operation, err := range map[string]error{
		"sign":       getError(key.Sign(nil, make([]byte, 32), crypto.SHA256)),
		"decrypt":    getError(key.Decrypt(nil, nil, &rsa.OAEPOptions{Hash: crypto.SHA256})),
		"sign token": getError(key.SignJWS(ctx, "RS256", "text")),
		"get family": getError(client.Family(ctx, key)),
	} {
		actual := expectOpError(t, err, batchrsa.ErrRefused, operation, keyID[:12], d.socket, "detail from the daemon")
		if actual.Op != operation || actual.KeyID != keyID || actual.Socket != d.socket {
			t.Errorf("%s: fields are %#v", operation, actual)
		}
	}
	expectOpError(t, getError(client.Keys(ctx)), batchrsa.ErrRefused, "list keys", d.socket)
	expectOpError(t, getError(key.Sign(nil, make([]byte, 20000), crypto.SHA256)), batchrsa.ErrInvalid, keyID[:12], "16384")
	expectOpError(t, getError(key.SignJWS(ctx, "ES256", "")), batchrsa.ErrInvalid, keyID[:12], "ES256", "RS256")
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	expectOpError(t, signAndVerify(canceled, key, "m"), context.Canceled, keyID[:12], d.socket)

	expired, _ := startMockDaemon(t, wire.Error_ERROR_TIMED_OUT, "detail from the daemon")
	_, key = expired.client(t, testTimeout)
	expectOpError(t, signAndVerify(ctx, key, "m"), batchrsa.ErrTimedOut, testTimeout.String(), "detail from the daemon")

	absent := newDaemon(t)
	_, key = absent.client(t, 70*time.Millisecond)
	waitUntil(t, "a connection attempt", func() bool { return errors.Is(signAndVerify(ctx, key, "m"), batchrsa.ErrNoDaemon) })
	expectOpError(t, signAndVerify(ctx, key, "m"), batchrsa.ErrNoDaemon, keyID[:12], absent.socket, "70ms")
}
