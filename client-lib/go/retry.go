package batchrsa

import (
	"fmt"
	"time"
)

// tests/support/client_policy.json specifies this file's behaviour for the C, Go and Python clients.
const (
	minRetryDelay = time.Millisecond
	maxRetryDelay = 50 * time.Millisecond
	// More consecutive disconnects than a crashing daemon can cause within a timeout.
	proxyDisconnectCount = 8
)

// nextRetryDelay returns the reconnect delay that follows previous, which is 0 after a response.
func nextRetryDelay(previous time.Duration) time.Duration {
	return min(max(2*previous, minRetryDelay), maxRetryDelay)
}

// lateMargin returns the remaining time below which a queued call yields to others in an overload.
func lateMargin(timeout time.Duration) time.Duration {
	return timeout / 8
}

// diagnoseTimeout returns the error of a call whose timeout has expired. dialError is the result of
// the last connection attempt, disconnectCount counts the disconnects since the last response, and
// overloadError is the rejection that delayed the call, if any.
func diagnoseTimeout(timeout time.Duration, dialError error, disconnectCount int64, overloadError error) error {
	cause := ErrTimedOut
	switch {
	case dialError != nil:
		cause = dialError
	case disconnectCount >= proxyDisconnectCount:
		cause = ErrNoKeyServer
	case overloadError != nil:
		cause = overloadTimeoutError{overloadError}
	}
	return fmt.Errorf("%w (timeout %v)", cause, timeout.Round(time.Microsecond))
}
