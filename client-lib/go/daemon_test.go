package batchrsa_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"batchrsa.invalid/batchrsa"
)

// testTimeout only ends a test that has already failed.
const testTimeout = 2 * time.Minute

// keys is a directory from `batchrsa keygen`, self-signed for localhost.
var keys string

func program(name string) string {
	build := os.Getenv("BATCHRSA_BUILD")
	if build == "" {
		build = "../../build"
	}
	return filepath.Join(build, "bin", name)
}

func TestMain(m *testing.M) {
	// Not in $TMPDIR, which may be too long for a socket's path.
	keys = must(os.MkdirTemp("/tmp", "brsa-"))
	keygen := exec.Command(program("batchrsa"), "keygen", "--out", keys, "--name", "localhost", "--self-signed")
	status := 1
	if output, err := keygen.CombinedOutput(); err != nil {
		fmt.Printf("batchrsa keygen: %v\n%s", err, output)
	} else {
		status = m.Run()
	}
	os.RemoveAll(keys)
	os.Exit(status)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func public(extension string) string {
	return filepath.Join(keys, "public", "e65537"+extension)
}

type daemon struct {
	socket  string
	process *exec.Cmd
}

// newDaemon does not start it.
func newDaemon(t *testing.T) *daemon {
	d := &daemon{socket: filepath.Join(must(os.MkdirTemp(keys, "run")), "socket")}
	t.Cleanup(func() { d.stop(os.Kill) })
	return d
}

func (d *daemon) start(t *testing.T, options ...string) {
	t.Helper()
	config := d.socket + ".conf"
	if err := os.WriteFile(config, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	d.process = exec.Command(program("batchrsad"), "-c", config, "--socket", d.socket,
		"--workers", "1", "--keys", filepath.Join(keys, "private"))
	d.process.Args = append(d.process.Args, options...)
	if err := d.process.Start(); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "the daemon to listen", func() bool {
		probe, err := net.Dial("unix", d.socket)
		return err == nil && probe.Close() == nil
	})
}

func (d *daemon) stop(signal os.Signal) {
	if d.process != nil {
		d.process.Process.Signal(signal)
		d.process.Wait()
		d.process = nil
	}
}

func (d *daemon) client(t *testing.T, timeout time.Duration) (*batchrsa.Client, *batchrsa.Key) {
	client := batchrsa.New(batchrsa.Options{Socket: d.socket, Timeout: timeout})
	t.Cleanup(func() { client.Close() })
	return client, must(client.Key(must(batchrsa.ReadPublicKey(public(".crt")))))
}

func startFamily(t *testing.T) (*daemon, *batchrsa.Family) {
	d := newDaemon(t)
	d.start(t)
	client, key := d.client(t, testTimeout)
	return d, must(client.Family(context.Background(), key.Public()))
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
