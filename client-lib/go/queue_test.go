package batchrsa

import (
	"testing"
	"time"
)

func TestRequeuedCallsAreAdmittedOldestFirstAndLateCallsLast(t *testing.T) {
	var queue sendQueue
	var calls []*call
	for i := range 4 {
		calls = append(calls, queue.add(time.Now().Add(time.Hour), false))
		<-calls[i].admitted
	}
	calls[0].lateAt = time.Time{}
	queue.timerIsSet = true // suppresses the timer, so that only this test grows the window
	for _, i := range []int{2, 0, 3, 1} {
		queue.requeue(calls[i], ErrOverloaded)
	}
	for _, i := range []int{1, 2, 3, 0} {
		queue.window.scaledSize += windowScale
		queue.admitCalls()
		if len(calls[i].admitted) != 1 {
			t.Fatalf("call %d was not admitted", i)
		}
	}
}
