package batchrsa

import (
	"container/heap"
	"sync"
	"time"
)

// A sendQueue admits as many calls as its window allows, and queues the others.
type sendQueue struct {
	mutex         sync.Mutex
	window        window
	inFlight      int
	queued        callHeap
	lastSequence  uint64
	overloadError error // the last rejection
	timerIsSet    bool
}

// A call is one request's entry in a sendQueue.
type call struct {
	admitted      chan struct{}
	sequence      uint64
	lateAt        time.Time
	late          bool
	index         int   // in the heap, or -1 while in flight
	overloadError error // set if a rejection has delayed this call
}

// add registers a call. An exempt call, which uses no capacity in the daemon, is admitted at once.
func (q *sendQueue) add(lateAt time.Time, exempt bool) *call {
	c := &call{admitted: make(chan struct{}, 1), lateAt: lateAt, index: -1}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.inFlight == 0 && len(q.queued) == 0 {
		q.window = newWindow()
	}
	q.lastSequence++
	c.sequence = q.lastSequence
	if exempt {
		q.inFlight++
		c.admitted <- struct{}{}
	} else {
		heap.Push(&q.queued, c)
		q.admitCalls()
	}
	return c
}

// requeue returns a rejected call to the queue, with its original sequence number.
func (q *sendQueue) requeue(c *call, overloadError error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.inFlight--
	q.window.recordRejection(q.inFlight, time.Now())
	q.overloadError, c.overloadError = overloadError, overloadError
	heap.Push(&q.queued, c)
	q.admitCalls()
}

// remove unregisters a call, and returns the rejection that delayed it, if any.
func (q *sendQueue) remove(c *call, hasResponse bool) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if c.index >= 0 {
		heap.Remove(&q.queued, c.index)
		q.markIfOverloaded(c)
		return c.overloadError
	}
	q.inFlight--
	if hasResponse {
		q.window.recordResponse(len(q.queued) > 0)
	}
	q.admitCalls()
	return c.overloadError
}

func (q *sendQueue) markIfOverloaded(c *call) {
	if q.window.overloaded {
		c.overloadError = q.overloadError
	}
}

func (q *sendQueue) admitCalls() {
	for len(q.queued) > 0 && q.window.hasCapacity(q.inFlight) {
		// In a sustained overload the oldest call is always about to expire. If it were sent
		// first, the daemon would compute only responses that arrive after their deadline.
		if c := q.queued[0]; q.window.overloaded && !c.late && time.Now().After(c.lateAt) {
			c.late = true
			heap.Fix(&q.queued, 0)
			continue
		}
		c := heap.Pop(&q.queued).(*call)
		q.markIfOverloaded(c)
		q.inFlight++
		c.admitted <- struct{}{}
	}
	if len(q.queued) > 0 && !q.timerIsSet {
		q.timerIsSet = true
		time.AfterFunc(time.Until(q.window.probeAt), q.handleProbeTimer)
	}
}

func (q *sendQueue) handleProbeTimer() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.timerIsSet = false
	if len(q.queued) > 0 {
		q.window.growIfProbeDue(time.Now())
	}
	q.admitCalls()
}

// A callHeap orders calls by sequence number, with the late calls after all others.
type callHeap []*call

func (h callHeap) Len() int { return len(h) }

func (h callHeap) Less(i, j int) bool {
	if h[i].late != h[j].late {
		return h[j].late
	}
	return h[i].sequence < h[j].sequence
}

func (h callHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *callHeap) Push(element any) {
	c := element.(*call)
	c.index = len(*h)
	*h = append(*h, c)
}

func (h *callHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], c.index = nil, -1
	*h = (*h)[:last]
	return c
}
