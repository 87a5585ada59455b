package batchrsa_test

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"batchrsa.invalid/batchrsa"
)

func signAndVerify(ctx context.Context, key *batchrsa.Key, message string) error {
	digest := sha256.Sum256([]byte(message))
	signature, err := key.SignContext(ctx, digest[:], crypto.SHA256)
	if err != nil {
		return err
	}
	return rsa.VerifyPKCS1v15(key.Public().(*rsa.PublicKey), crypto.SHA256, digest[:], signature)
}

func expect(t *testing.T, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("got %v, expected %v", err, expected)
	}
}

func TestNoCallFailsThroughRestarts(t *testing.T) {
	d, family := startFamily(t)
	var done atomic.Int64
	var stop atomic.Bool
	var group sync.WaitGroup
	defer group.Wait()
	defer stop.Store(true)
	for caller := range 64 {
		group.Go(func() {
			for !stop.Load() {
				message := fmt.Sprint(caller, " ", done.Load())
				if err := signAndVerify(context.Background(), family.Next(), message); err != nil {
					t.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	for _, signal := range []os.Signal{syscall.SIGKILL, syscall.SIGTERM, nil} {
		goal := done.Load() + 200
		waitUntil(t, "signatures", func() bool { return done.Load() >= goal || t.Failed() })
		if signal != nil {
			d.stop(signal)
			d.start(t)
		}
	}
}

func TestTheDaemonMayStartLater(t *testing.T) {
	d := newDaemon(t)
	_, shortTimeoutKey := d.client(t, 200*time.Millisecond)
	_, longTimeoutKey := d.client(t, testTimeout)
	result := make(chan error)
	go func() { result <- signAndVerify(context.Background(), longTimeoutKey, "early") }()
	expect(t, signAndVerify(context.Background(), shortTimeoutKey, "early"), batchrsa.ErrNoDaemon)
	d.start(t)
	expect(t, <-result, nil)
}

func TestAHungDaemon(t *testing.T) {
	d := newDaemon(t)
	d.start(t)
	client, key := d.client(t, testTimeout)
	expect(t, d.process.Process.Signal(syscall.SIGSTOP), nil)
	var status syscall.WaitStatus
	must(syscall.Wait4(d.process.Process.Pid, &status, syscall.WUNTRACED, nil))

	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	expect(t, signAndVerify(ctx, key, "timed out"), batchrsa.ErrTimedOut)
	ctx, cancel = context.WithCancel(context.Background())
	time.AfterFunc(10*time.Millisecond, cancel)
	expect(t, signAndVerify(ctx, key, "cancelled"), context.Canceled)

	expect(t, d.process.Process.Signal(syscall.SIGCONT), nil)
	expect(t, signAndVerify(context.Background(), key, "after the late answers"), nil)
	client.Close()
	expect(t, signAndVerify(context.Background(), key, "closed"), batchrsa.ErrClosed)
}

// answerAllWith stands in for the daemon. It counts the connections.
func answerAllWith(t *testing.T, d *daemon, reply string) *atomic.Int64 {
	listener := must(net.Listen("unix", d.socket))
	t.Cleanup(func() { listener.Close() })
	var connections atomic.Int64
	go func() {
		for {
			peer, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			peer.Read(make([]byte, 1))
			peer.Write([]byte(reply))
			peer.Close()
		}
	}()
	return &connections
}

func TestNonsenseFailsTheCall(t *testing.T) {
	d := newDaemon(t)
	answerAllWith(t, d, "HTTP/1.1 400 Bad Request")
	_, key := d.client(t, testTimeout)
	expect(t, signAndVerify(context.Background(), key, "m"), batchrsa.ErrProtocol)
}

func TestAProxyThatOnlyHangsUpHasNoKeyServer(t *testing.T) {
	d := newDaemon(t)
	connections := answerAllWith(t, d, "")
	_, key := d.client(t, 20*time.Millisecond)
	waitUntil(t, "hang-ups", func() bool {
		expect(t, signAndVerify(context.Background(), key, "m"), context.DeadlineExceeded)
		return connections.Load() > 16
	})
	expect(t, signAndVerify(context.Background(), key, "m"), batchrsa.ErrNoKeyServer)
}

func TestARefusedConnectionIsTriedCalmlyUntilTheTimeout(t *testing.T) {
	const timeout = 3 * time.Second
	d := newDaemon(t)
	connections := answerAllWith(t, d, "\x00\x00\x00\x04\x08\x01\x18\x0a") // version 1, id 0, error 10
	_, key := d.client(t, timeout)
	start := time.Now()
	err := signAndVerify(context.Background(), key, "m")
	expect(t, err, batchrsa.ErrOverloaded)
	expect(t, err, context.DeadlineExceeded)
	if count := connections.Load(); time.Since(start) < timeout || count < 2 || count > 301 {
		t.Fatalf("%d connections in %v", count, time.Since(start))
	}
}

func TestABurstWaitsForRoomWithoutAStorm(t *testing.T) {
	const calls = 800
	d := newDaemon(t)
	d.start(t, "--max-in-flight", "16")
	client, member := d.client(t, testTimeout)
	family := must(client.Family(context.Background(), member))
	results := make(chan error)
	start := time.Now()
	for i := range calls {
		go func() { results <- signAndVerify(context.Background(), family.Next(), fmt.Sprint(i)) }()
	}
	for range calls {
		expect(t, <-results, nil)
	}
	var status struct{ Errors struct{ Overloaded float64 } }
	expect(t, json.Unmarshal(must(exec.Command(program("batchrsa"), "status", "--json", "--socket", d.socket).Output()), &status), nil)
	// Those of the first burst, one for every few answers, and one for each pause.
	if refusals := status.Errors.Overloaded; refusals == 0 || refusals > 1.25*calls+100*time.Since(start).Seconds() {
		t.Fatalf("%v refusals", refusals)
	}
}
