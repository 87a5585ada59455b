package batchrsa

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"
	"time"
)

// policyCases is the table that the C and Python clients' tests also run.
type policyCases struct {
	Window []struct {
		Name  string
		Steps []struct {
			Event              string
			Count, Size        int
			InFlight           int   `json:"in_flight"`
			TimeMs             int64 `json:"time_ms"`
			Queued, Overloaded bool
		}
	}
	ProbeDelayMs  struct{ Min, Max int64 } `json:"probe_delay_ms"`
	RetryDelaysMs []int64                  `json:"retry_delays_ms"`
	LateMargins   []struct {
		TimeoutMs int64 `json:"timeout_ms"`
		MarginMs  int64 `json:"margin_ms"`
	} `json:"late_margins"`
	TimeoutErrors []struct {
		Connect, Error  string
		DisconnectCount int64 `json:"disconnect_count"`
		Overloaded      bool
	} `json:"timeout_errors"`
}

func readPolicyCases(t *testing.T) (cases policyCases) {
	content, err := os.ReadFile("../../tests/support/client_policy.json")
	if err = errors.Join(err, json.Unmarshal(content, &cases)); err != nil {
		t.Fatal(err)
	}
	if slices.Contains([]int{len(cases.Window), len(cases.RetryDelaysMs), len(cases.LateMargins), len(cases.TimeoutErrors)}, 0) {
		t.Fatal("a section of client_policy.json is missing or empty")
	}
	return cases
}

func toDuration(milliseconds int64) time.Duration {
	return time.Duration(milliseconds) * time.Millisecond
}

func TestWindowCases(t *testing.T) {
	for _, testCase := range readPolicyCases(t).Window {
		w := newWindow()
		for index, step := range testCase.Steps {
			for range max(step.Count, 1) {
				switch now := time.UnixMilli(step.TimeMs); step.Event {
				case "rejection":
					w.recordRejection(step.InFlight, now)
				case "response":
					w.recordResponse(step.Queued)
				case "probe":
					w.growIfProbeDue(now)
				case "none":
				default:
					t.Fatalf("unknown event %q", step.Event)
				}
			}
			size := 0
			for w.hasCapacity(size) {
				size++
			}
			if size != step.Size || w.overloaded != step.Overloaded {
				t.Errorf("%s, step %d: size %d, overloaded %v; expected %+v", testCase.Name, index, size, w.overloaded, step)
			}
		}
	}
}

func TestProbeDelaysCoverTheirRange(t *testing.T) {
	limits, now := readPolicyCases(t).ProbeDelayMs, time.Now()
	var delays []int64
	for range 2000 {
		w := newWindow()
		w.recordRejection(0, now)
		delays = append(delays, w.probeAt.Sub(now).Milliseconds())
	}
	if low, high := slices.Min(delays), slices.Max(delays); low != limits.Min || high != limits.Max-1 {
		t.Errorf("delays range from %d to %d ms, expected %+v", low, high, limits)
	}
}

func TestRetryCases(t *testing.T) {
	cases := readPolicyCases(t)
	var delay time.Duration
	for index, expected := range cases.RetryDelaysMs {
		if delay != toDuration(expected) {
			t.Errorf("retry %d: delay %v, expected %d ms", index, delay, expected)
		}
		delay = nextRetryDelay(delay)
	}
	for _, testCase := range cases.LateMargins {
		if margin := lateMargin(toDuration(testCase.TimeoutMs)); margin != toDuration(testCase.MarginMs) {
			t.Errorf("margin %v, expected %+v", margin, testCase)
		}
	}
	errorsByName := map[string]error{
		"timed_out": ErrTimedOut, "overloaded": ErrOverloaded, "no_key_server": ErrNoKeyServer,
		"no_daemon": ErrNoDaemon, "no_permission": ErrNoPermission,
	}
	for _, testCase := range cases.TimeoutErrors {
		var overloadError error
		if testCase.Overloaded {
			overloadError = ErrOverloaded
		}
		err := diagnoseTimeout(time.Second, errorsByName[testCase.Connect], testCase.DisconnectCount, overloadError)
		if !errors.Is(err, errorsByName[testCase.Error]) {
			t.Errorf("error %v, expected %+v", err, testCase)
		}
	}
}
