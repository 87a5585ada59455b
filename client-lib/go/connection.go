package batchrsa

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"batchrsa.invalid/batchrsa/internal/wire"
)

const (
	protocolVersion  = 1
	headerSize       = 4
	maxBodySize      = 16384
	bufferSize       = 64 << 10
	sendBufferFrames = 1024
)

var errSendAgain = errors.New("batchrsa: connection lost")

// A connection has one goroutine that writes and one that reads.
type connection struct {
	socket       net.Conn
	clientClosed <-chan struct{}
	sendBuffer   chan []byte
	hasResponded atomic.Bool
	draining     atomic.Bool // it takes no more requests, but responses may still come

	ended    chan struct{}
	ending   sync.Once
	endError error // for the calls that were waiting when it ended

	mutex   sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *wire.Response
}

func newConnection(socket net.Conn, clientClosed <-chan struct{}, disconnectCount *atomic.Int64) *connection {
	c := &connection{
		socket:       socket,
		clientClosed: clientClosed,
		sendBuffer:   make(chan []byte, sendBufferFrames),
		ended:        make(chan struct{}),
		waiting:      make(map[uint64]chan *wire.Response),
	}
	go c.writeFrames()
	go func() { c.end(c.readFrames(disconnectCount)) }()
	go func() {
		select {
		case <-clientClosed:
			c.end(ErrClosed)
		case <-c.ended:
		}
	}()
	return c
}

func (c *connection) usable() bool {
	return c != nil && !c.draining.Load() && !isClosed(c.clientClosed)
}

func (c *connection) end(endError error) {
	c.ending.Do(func() {
		c.draining.Store(true)
		c.endError = endError
		close(c.ended)
		c.socket.Close()
	})
}

func frame(request *wire.Request) ([]byte, error) {
	request.Version = protocolVersion
	bytes, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, headerSize, 128), request)
	if err != nil {
		return nil, fmt.Errorf("%w: %v", ErrInvalid, err)
	}
	if size := len(bytes) - headerSize; size > maxBodySize {
		return nil, fmt.Errorf("%w: request has %d bytes, the limit is %d", ErrInvalid, size, maxBodySize)
	}
	binary.BigEndian.PutUint32(bytes, uint32(len(bytes)-headerSize))
	return bytes, nil
}

func (c *connection) register() (uint64, chan *wire.Response) {
	result := make(chan *wire.Response, 1)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.lastID++
	c.waiting[c.lastID] = result
	return c.lastID, result
}

// take returns nil if nobody waits for this id any longer.
func (c *connection) take(id uint64) chan *wire.Response {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	result := c.waiting[id]
	delete(c.waiting, id)
	return result
}

// roundTrip needs a context with a deadline.
func (c *connection) roundTrip(ctx context.Context, request *wire.Request) (*wire.Response, error) {
	id, result := c.register()
	defer c.take(id)
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	if left < 0 {
		return nil, ErrTimedOut
	}
	request.Id, request.TimeoutUs = id, uint64(left.Microseconds())+1
	bytes, err := frame(request)
	if err != nil {
		return nil, err
	}
	for sendBuffer := c.sendBuffer; ; sendBuffer = nil {
		select {
		case sendBuffer <- bytes:
		case response := <-result:
			return response, responseError(response)
		case <-c.ended:
			if len(result) == 0 {
				return nil, c.endError
			}
		case <-ctx.Done():
			c.cancel(id)
			return nil, ctx.Err()
		}
	}
}

// cancel does not wait for a daemon that has stopped reading: the request has a deadline anyway.
func (c *connection) cancel(id uint64) {
	operation := &wire.Request_Cancel{Cancel: &wire.Cancel{}}
	if bytes, err := frame(&wire.Request{Id: id, Operation: operation}); err == nil {
		select {
		case c.sendBuffer <- bytes:
		default:
		}
	}
}

func (c *connection) writeFrames() {
	writer := bufio.NewWriterSize(c.socket, bufferSize)
	for {
		select {
		case <-c.ended:
			return
		case bytes := <-c.sendBuffer:
			_, err := writer.Write(bytes)
			if len(c.sendBuffer) == 0 {
				runtime.Gosched() // lets callers that are ready to run share this write
			}
			if len(c.sendBuffer) == 0 {
				err = writer.Flush()
			}
			if err != nil {
				// The socket stays open: responses, or the reason for a rejection, may wait in it.
				c.draining.Store(true)
				return
			}
		}
	}
}

func readResponse(reader *bufio.Reader) (*wire.Response, error) {
	header, err := reader.Peek(headerSize)
	if err != nil {
		return nil, errSendAgain
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxBodySize {
		return nil, fmt.Errorf("%w: frame has %d bytes, the limit is %d", ErrProtocol, size, maxBodySize)
	}
	bytes, err := reader.Peek(headerSize + int(size))
	if err != nil {
		return nil, errSendAgain
	}
	response := &wire.Response{}
	if err := proto.Unmarshal(bytes[headerSize:], response); err != nil {
		return nil, fmt.Errorf("%w: %v", ErrProtocol, err)
	}
	clear(bytes)
	_, err = reader.Discard(len(bytes))
	return response, err
}

// readFrames returns the connection's endError.
func (c *connection) readFrames(disconnectCount *atomic.Int64) error {
	reader := bufio.NewReaderSize(c.socket, bufferSize)
	for {
		response, err := readResponse(reader)
		if errors.Is(err, errSendAgain) {
			disconnectCount.Add(1)
		}
		if err != nil {
			return err
		}
		disconnectCount.Store(0)
		if response.Id == 0 { // the daemon rejects the connection as a whole
			if err := responseError(response); err != nil {
				return err
			}
			return fmt.Errorf("%w: id 0 without an error", ErrProtocol)
		}
		if response.Error == wire.Error_ERROR_SHUTTING_DOWN {
			c.draining.Store(true)
		} else if response.Error != wire.Error_ERROR_OVERLOADED {
			c.hasResponded.Store(true)
		}
		if result := c.take(response.Id); result != nil {
			result <- response
		}
	}
}
