package web

import (
	"fmt"
	"net/http"
	"strings"

	"tailrace/internal/status"
)

// serveHealth asks nothing of the databases, since a restart would not mend those.
func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	s.board.Report() // This hangs if a pipeline's locks do.
	fmt.Fprintln(w, "ok")
}

func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	report := s.board.Report()
	awaited := unready(report)
	if len(report.Sources) == 0 && len(s.inForce().Sources) > 0 {
		awaited = append(awaited, "the daemon is starting")
	}
	if len(awaited) > 0 {
		http.Error(w, strings.Join(awaited, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// unready names what neither streams nor rests on purpose.
func unready(report status.Report) (awaited []string) {
	settled := func(state status.State) bool {
		return state == status.Streaming || state == status.Paused || state == status.Standby
	}
	for _, source := range report.Sources {
		if !settled(source.State) {
			awaited = append(awaited, fmt.Sprintf("source %s is %s", source.Name, source.State))
		}
	}
	for _, subscriber := range report.Subscribers {
		if !settled(subscriber.State) {
			awaited = append(awaited, fmt.Sprintf("subscriber %s is %s", subscriber.Name, subscriber.State))
		} else if loading := sum(subscriber.Tables).States[status.Loading]; loading > 0 && subscriber.State == status.Streaming {
			awaited = append(awaited, fmt.Sprintf("subscriber %s is loading %d of %d tables", subscriber.Name, loading, len(subscriber.Tables)))
		}
	}
	return awaited
}
