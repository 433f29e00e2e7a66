package web

import (
	"encoding/json"
	"net/http"
	"time"

	"tailrace/internal/status"
)

// stateView is what the console draws of the pipelines.
type stateView struct {
	Now         time.Time        `json:"now"`
	Began       time.Time        `json:"began"`
	Sources     []status.Source  `json:"sources"`
	Subscribers []subscriberView `json:"subscribers"`
	// Chosen names the one subscriber whose tables and rejects are listed.
	Chosen string `json:"chosen"`
}

type subscriberView struct {
	status.Subscriber
	Totals totals  `json:"totals"`
	Trend  []point `json:"trend"`
}

// totals sum up a subscriber's tables.
type totals struct {
	States  map[status.State]int `json:"states"`
	Loaded  int64                `json:"loaded"`
	Changes int64                `json:"changes"`
	Rejects int64                `json:"rejects"`
	Reloads int64                `json:"reloads"`
	// Copied and Expected count the rows of the tables that are being loaded.
	Copied   int64 `json:"copied"`
	Expected int64 `json:"expected"`
}

func sum(tables []status.Table) totals {
	t := totals{States: make(map[status.State]int)}
	for i := range tables {
		table := &tables[i]
		t.States[table.State]++
		t.Loaded, t.Changes, t.Rejects, t.Reloads = t.Loaded+table.RowsLoaded, t.Changes+table.Changes, t.Rejects+table.Rejects, t.Reloads+table.Reloads
		if table.State == status.Loading || table.State != status.Stopped && table.RowsLoaded < table.RowsEstimated {
			t.Copied, t.Expected = t.Copied+table.RowsLoaded, t.Expected+max(table.RowsEstimated, table.RowsLoaded)
		}
	}
	return t
}

func (s *Server) serveState(w http.ResponseWriter, r *http.Request) {
	report := s.board.Report()
	view := stateView{Now: time.Now(), Began: s.began, Sources: report.Sources}
	for i, subscriber := range report.Subscribers {
		if i == 0 || subscriber.Name == r.URL.Query().Get("subscriber") {
			view.Chosen = subscriber.Name
		}
	}
	for _, subscriber := range report.Subscribers {
		shown := subscriberView{subscriber, sum(subscriber.Tables), s.trends.of(subscriber.Name)}
		if subscriber.Name != view.Chosen {
			shown.Tables, shown.Rejects = nil, nil
		}
		view.Subscribers = append(view.Subscribers, shown)
	}
	writeJSON(w, view)
}

func writeJSON[Document any](w http.ResponseWriter, document Document) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document) // The client may have left.
}
