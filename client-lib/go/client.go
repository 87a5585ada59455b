// Package batchrsa signs and decrypts with keys that the daemon batchrsad holds.
//
// A Key is a crypto.Signer and a crypto.Decrypter. Share one Client among all goroutines: their
// requests use one connection, and the daemon computes them in batches.
package batchrsa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"batchrsa.invalid/batchrsa/internal/wire"
)

const (
	// DefaultSocket is where the daemon listens unless it is configured otherwise.
	DefaultSocket = "/run/batchrsa/batchrsa.sock"
	// DefaultTimeout bounds a call unless Options say otherwise.
	DefaultTimeout = 5 * time.Second
)

// Options configure a Client. The zero value is ready for use.
type Options struct {
	// Socket is the daemon's. Empty means $BATCHRSA_SOCKET, else DefaultSocket.
	Socket string
	// Timeout bounds each call, with any wait for the daemon. A context may end it sooner.
	Timeout time.Duration
	// BatchDelay is the maximum time that the daemon defers a request to fill a pass, such as
	// new(10 * time.Millisecond). Nil means the daemon's batch-delay setting, and 0 never defers.
	// The daemon's max-wait setting caps it. WithBatchDelay overrides it for one call.
	BatchDelay *time.Duration
}

type batchDelayKey struct{}

// WithBatchDelay returns a context whose calls use delay instead of Options.BatchDelay.
func WithBatchDelay(ctx context.Context, delay time.Duration) context.Context {
	return context.WithValue(ctx, batchDelayKey{}, &delay)
}

// A Client connects when it has a request. It queues requests while the daemon is overloaded, and
// resends pending requests after a disconnect, each until its timeout.
type Client struct {
	options         Options
	queue           sendQueue
	current         atomic.Pointer[connection]
	disconnectCount atomic.Int64 // since the last response
	closed          chan struct{}
	closing         sync.Once

	// One caller at a time may dial. It holds the token, which guards the fields below.
	dialToken  chan struct{}
	retryAt    time.Time
	retryDelay time.Duration
	dialError  atomic.Pointer[error] // the result of the last attempt
}

// New makes a client. The daemon need not be running yet.
func New(options Options) *Client {
	options.Socket = cmp.Or(options.Socket, os.Getenv("BATCHRSA_SOCKET"), DefaultSocket)
	if options.Timeout <= 0 {
		options.Timeout = DefaultTimeout
	}
	if options.BatchDelay != nil {
		options.BatchDelay = new(*options.BatchDelay) // the caller may reuse its variable
	}
	client := &Client{options: options, closed: make(chan struct{}), dialToken: make(chan struct{}, 1)}
	client.dialError.Store(new(error))
	return client
}

// Close ends the connection. Calls in progress, and later ones, fail with ErrClosed.
func (c *Client) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return nil
}

// setBatchDelay copies the batch delay of ctx, else that of the client, to request.
func (c *Client) setBatchDelay(ctx context.Context, request *wire.Request) error {
	override, _ := ctx.Value(batchDelayKey{}).(*time.Duration)
	delay := cmp.Or(override, c.options.BatchDelay)
	if delay == nil {
		return nil
	}
	if *delay < 0 {
		return fmt.Errorf("%w: batch delay is %v, expected 0 or more", ErrInvalid, *delay)
	}
	request.BatchDelay = &wire.Request_BatchDelayUs{BatchDelayUs: uint64(delay.Microseconds())}
	return nil
}

// exchange sends a request, with retries, and returns its successful response.
func (c *Client) exchange(ctx context.Context, request *wire.Request) (*wire.Response, error) {
	start := time.Now()
	ctx, cancel := context.WithDeadline(ctx, start.Add(c.options.Timeout))
	defer cancel()
	deadline, _ := ctx.Deadline()
	timeout := max(deadline.Sub(start), 0)
	call := c.queue.add(deadline.Add(-lateMargin(timeout)), request.GetListKeys() != nil)
	response, err := c.sendWhenAdmitted(ctx, call, request)
	overloadError := c.queue.remove(call, response != nil)
	if errors.Is(err, context.DeadlineExceeded) {
		err = diagnoseTimeout(timeout, *c.dialError.Load(), c.disconnectCount.Load(), overloadError)
		if message := response.GetMessage(); message != "" {
			err = fmt.Errorf("%w: %s", err, message)
		}
	}
	return response, err
}

func (c *Client) sendWhenAdmitted(ctx context.Context, call *call, request *wire.Request) (*wire.Response, error) {
	for {
		select {
		case <-call.admitted:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.closed:
			return nil, ErrClosed
		}
		response, err := c.send(ctx, request)
		if !errors.Is(err, ErrOverloaded) {
			return response, err
		}
		c.queue.requeue(call, err)
	}
}

func (c *Client) send(ctx context.Context, request *wire.Request) (*wire.Response, error) {
	for {
		conn, err := c.connect(ctx)
		if err != nil {
			return nil, err
		}
		response, err := conn.roundTrip(ctx, request)
		if !errors.Is(err, errSendAgain) {
			return response, err
		}
	}
}

func (c *Client) connect(ctx context.Context) (*connection, error) {
	if conn := c.current.Load(); conn.usable() && ctx.Err() == nil {
		return conn, nil
	}
	select {
	case c.dialToken <- struct{}{}:
		defer func() { <-c.dialToken }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		conn := c.current.Load()
		if conn.usable() && ctx.Err() == nil {
			return conn, nil
		}
		if conn != nil && conn.hasResponded.Swap(false) {
			c.retryAt, c.retryDelay = time.Time{}, 0
		}
		if err := c.awaitRetry(ctx); err != nil {
			return nil, err
		}
		err := c.dial()
		c.dialError.Store(&err)
		// After a successful connection, a permission error is most likely a daemon restart.
		if errors.Is(err, ErrNoPermission) && conn == nil {
			c.retryAt = time.Time{}
			return nil, err
		}
	}
}

// awaitRetry waits until the next connection attempt is due, and schedules the one after it.
func (c *Client) awaitRetry(ctx context.Context) error {
	select {
	case <-time.After(time.Until(c.retryAt)):
	case <-ctx.Done():
	case <-c.closed:
	}
	if isClosed(c.closed) {
		return ErrClosed
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.retryDelay = nextRetryDelay(c.retryDelay)
	c.retryAt = time.Now().Add(c.retryDelay)
	return nil
}

func (c *Client) dial() error {
	socket, err := net.Dial("unix", c.options.Socket)
	switch {
	case err == nil:
		c.current.Store(newConnection(socket, c.closed, &c.disconnectCount))
		return nil
	case errors.Is(err, fs.ErrPermission):
		return ErrNoPermission
	case errors.Is(err, syscall.EAGAIN): // the daemon listens, but its backlog is full
		return nil
	default:
		return fmt.Errorf("%w: %v", ErrNoDaemon, cmp.Or(errors.Unwrap(err), err))
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
