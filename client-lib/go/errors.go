package batchrsa

import (
	"context"
	"crypto/rsa"
	"encoding/hex"
	"errors"
	"fmt"

	"batchrsa.invalid/batchrsa/internal/wire"
)

// Test for these with errors.Is. A failed OAEP decryption is rsa.ErrDecryption itself, because code
// written for crypto/rsa compares it with ==.
var (
	ErrNoDaemon     = errors.New("no daemon can be reached")
	ErrNoPermission = errors.New("no permission to open the socket")
	ErrTimedOut     = fmt.Errorf("timed out: %w", context.DeadlineExceeded)
	ErrNoKeyServer  = fmt.Errorf("no key server can be reached: %w", context.DeadlineExceeded)
	ErrOverloaded   = errors.New("the daemon is overloaded")
	ErrKeyNotLoaded = errors.New("key not loaded")
	ErrRefused      = errors.New("not permitted by the daemon's config")
	ErrInvalid      = errors.New("invalid or unsupported request")
	ErrProtocol     = errors.New("malformed response from the daemon")
	ErrDaemon       = errors.New("failure inside the daemon")
	ErrClosed       = errors.New("the client is closed")
)

// An OpError is the error of a failed call. It wraps the cause.
type OpError struct {
	Op     string // "sign", "decrypt", "sign token", "get family", "list keys" or "select key"
	KeyID  string // the hexadecimal SHA-256 of the public key; empty if the call has no key
	Socket string
	Err    error
}

func (e *OpError) Error() string {
	if e.KeyID == "" {
		return fmt.Sprintf("batchrsa: %s at %s: %v", e.Op, e.Socket, e.Err)
	}
	return fmt.Sprintf("batchrsa: %s with key %.12s at %s: %v", e.Op, e.KeyID, e.Socket, e.Err)
}

func (e *OpError) Unwrap() error { return e.Err }

// wrapError adds the operation, the key (keyID may be nil) and the socket to a non-nil err.
func (c *Client) wrapError(operation string, keyID []byte, err error) error {
	if err == nil || err == rsa.ErrDecryption {
		return err
	}
	return &OpError{Op: operation, KeyID: hex.EncodeToString(keyID), Socket: c.options.Socket, Err: err}
}

// An overloadTimeoutError matches both ErrOverloaded and context.DeadlineExceeded.
type overloadTimeoutError struct{ error }

func (e overloadTimeoutError) Unwrap() []error { return []error{e.error, context.DeadlineExceeded} }

var wireErrors = map[wire.Error]error{
	wire.Error_ERROR_NONE:                nil,
	wire.Error_ERROR_UNSUPPORTED_VERSION: ErrInvalid,
	wire.Error_ERROR_UNSUPPORTED:         ErrInvalid,
	wire.Error_ERROR_INVALID_ARGUMENT:    ErrInvalid,
	wire.Error_ERROR_WRONG_LENGTH:        ErrInvalid,
	wire.Error_ERROR_OUT_OF_RANGE:        ErrInvalid,
	wire.Error_ERROR_UNKNOWN_KEY:         ErrKeyNotLoaded,
	wire.Error_ERROR_DECRYPT_FAILED:      rsa.ErrDecryption,
	wire.Error_ERROR_SMALL_EXPONENT:      ErrRefused,
	wire.Error_ERROR_NOT_PERMITTED:       ErrRefused,
	wire.Error_ERROR_OVERLOADED:          ErrOverloaded,
	wire.Error_ERROR_TIMED_OUT:           ErrTimedOut,
	wire.Error_ERROR_SHUTTING_DOWN:       errSendAgain,
}

func responseError(response *wire.Response) error {
	err, known := wireErrors[response.Error]
	if !known {
		err = fmt.Errorf("%w: error code %d", ErrDaemon, response.Error)
	}
	if err == nil || err == rsa.ErrDecryption || response.Message == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, response.Message)
}
