package capture

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

// busyServer's log grows by one mark a second.
type busyServer struct {
	Source
	began time.Time
}

func (s busyServer) OpenGauge(context.Context) (Gauge, error) { return s, nil }

func (busyServer) Close() {}

func (s busyServer) end() uint64 { return 1 + uint64(time.Since(s.began)/time.Second) }

func (s busyServer) Read(context.Context, uint64) (Reading, error) { return Reading{End: s.end()}, nil }

func TestMeterOfAServerThatNeverRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meter Meter
		server := busyServer{began: time.Now()}
		go meter.Follow(t.Context(), server, slog.New(slog.DiscardHandler))
		time.Sleep(gaugeEvery / 2)
		for range 10 {
			meter.Reach(server.end())
			time.Sleep(gaugeEvery)
		}
		lag := func() time.Duration { return time.Since(meter.Progress().Current) }
		if lag() > 2*gaugeEvery {
			t.Errorf("a stream that keeps up lags by %s", lag())
		}
		if time.Sleep(time.Minute); lag() < time.Minute {
			t.Errorf("a stream that is stuck for a minute lags by %s", lag())
		}
		if meter.Confirm(time.Now().Add(-20 * time.Second)); lag() != 20*time.Second {
			t.Errorf("in a backlog, a commit of 20s ago gives %s", lag())
		}
		meter.Confirm(time.Now().Add(time.Hour))
		if time.Sleep(time.Minute); lag() != time.Minute {
			t.Errorf("a minute after a commit from a clock that is ahead, the lag is %s", lag())
		}
	})
}
