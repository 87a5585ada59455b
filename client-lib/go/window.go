package batchrsa

import (
	"math/rand/v2"
	"time"
)

// tests/support/client_policy.json specifies this file's behaviour for the C, Go and Python clients.
const (
	initialWindowSize = 4096 // the daemon's default max-in-flight
	windowScale       = 16
	minProbeDelay     = 10 * time.Millisecond
	maxProbeDelay     = 50 * time.Millisecond
)

// A window limits the number of requests in flight. An OVERLOADED response shrinks it. Other
// responses grow it, and so does a periodic probe, in case no response is pending.
type window struct {
	scaledSize int       // in units of 1/windowScale of a request
	probeAt    time.Time // the earliest time of the next probe
	overloaded bool      // calls are queued because the daemon rejected requests
}

func newWindow() window {
	return window{scaledSize: initialWindowSize * windowScale}
}

func (w *window) hasCapacity(inFlight int) bool {
	return inFlight < w.scaledSize/windowScale
}

// recordRejection takes the number of requests in flight without the rejected one.
func (w *window) recordRejection(inFlight int, now time.Time) {
	w.scaledSize = min(w.scaledSize, (inFlight-inFlight/windowScale)*windowScale)
	w.overloaded = true
	w.scheduleProbe(now)
}

func (w *window) recordResponse(hasQueuedCalls bool) {
	if hasQueuedCalls {
		w.scaledSize++
	} else {
		w.overloaded = false
	}
}

// growIfProbeDue is called while calls are queued and the window is full.
func (w *window) growIfProbeDue(now time.Time) {
	if !now.Before(w.probeAt) {
		w.scaledSize += windowScale
		w.scheduleProbe(now)
	}
}

// scheduleProbe adds jitter, so that clients that were rejected together do not retry together.
func (w *window) scheduleProbe(now time.Time) {
	w.probeAt = now.Add(minProbeDelay + rand.N(maxProbeDelay-minProbeDelay))
}
