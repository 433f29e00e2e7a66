package web

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"tailrace/config"
	"tailrace/internal/fault"
	"tailrace/internal/status"
)

var paths = []string{"", "console.js", "metrics", "healthz", "readyz", "api/state", "api/jobs"}

func TestTakenPort(t *testing.T) {
	taken, err := net.Listen("tcp", anyLoopbackPort)
	check(t, err)
	defer taken.Close()
	defer func(address string) { defaultAddress = address }(defaultAddress)
	defaultAddress = taken.Addr().String()

	var board status.Board
	if _, err := listen(&board, &config.Config{Listen: defaultAddress}); !fault.IsSetting(err) || !strings.Contains(err.Error(), defaultAddress) {
		t.Errorf("an address that was asked for gives %v", err)
	}
	server, err := listen(&board, new(config.Config))
	check(t, err)
	defer server.Start()()
	if url := board.Report().Console; url != server.URL() || strings.Contains(url, defaultAddress+"/") {
		t.Fatalf("the default gives way to %q", url)
	} else if code, _ := get(t, url+"healthz"); code != http.StatusOK {
		t.Error("there it answers", code)
	}
}

func TestWithoutTokenOnlyLoopbackNamesAreServed(t *testing.T) {
	url := serve(t, new(status.Board), new(config.Config))
	for host, want := range map[string]int{
		"localhost:8470": 200, "LOCALHOST": 200, "127.0.0.1:9": 200, "[::1]:8470": 200,
		"example.com:8470": 403, "localhost.example.com": 403, "127.0.0.1.example.com": 403, "0.0.0.0:8470": 403,
	} {
		for _, path := range paths {
			// Only the header differs: the request still goes to the test's server.
			if code, _ := get(t, url+path, func(r *http.Request) { r.Host = host }); code != want {
				t.Errorf("/%s as %s gives %d", path, host, code)
			}
		}
	}
	if code, _ := get(t, url+"api/state", func(r *http.Request) { r.Method = http.MethodPost }); code != http.StatusMethodNotAllowed {
		t.Error("POST gives", code)
	}
}

func TestTokenGuardsEveryPath(t *testing.T) {
	const token = "a-token-of-some-length"
	url := serve(t, new(status.Board), &config.Config{ListenToken: token})
	for name, c := range map[string]struct {
		offer func(*http.Request)
		want  int
	}{
		"nothing":      {func(*http.Request) {}, 401},
		"a prefix":     {func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token[:5]) }, 401},
		"a user":       {func(r *http.Request) { r.SetBasicAuth(token, "") }, 401},
		"a password":   {func(r *http.Request) { r.SetBasicAuth("anyone", token) }, 200},
		"a bearer":     {func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) }, 200},
		"another host": {func(r *http.Request) { r.Header.Set("Authorization", "bearer "+token); r.Host = "example.com" }, 200},
	} {
		for _, path := range paths {
			if code, body := get(t, url+path, c.offer); code != c.want || strings.Contains(body, token) {
				t.Errorf("/%s with %s gives %d", path, name, code)
			}
		}
	}
}

func TestReadiness(t *testing.T) {
	var board status.Board
	url := serve(t, &board, &config.Config{Sources: []config.Source{{}}})
	if code, body := get(t, url+"readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("before any source: %d %s", code, body)
	}
	for _, c := range []struct {
		source, subscriber, table status.State
		want                      string
	}{
		{status.Retrying, status.Streaming, status.Live, "source shop is retrying"},
		{status.Streaming, status.Stopped, status.Live, "subscriber copy is stopped"},
		{status.Streaming, status.Streaming, status.Loading, "subscriber copy is loading 1 of 1 tables"},
		{status.Streaming, status.Streaming, status.Stopped, "ready"},
		{status.Standby, status.Paused, status.Loading, "ready"},
	} {
		board.Source("shop", func(s *status.Source) { s.State = c.source })
		board.Subscriber("copy", func(s *status.Subscriber) { s.State, s.Tables = c.subscriber, []status.Table{{State: c.table}} })
		if code, body := get(t, url+"readyz"); body != c.want+"\n" || (code == http.StatusOK) != (c.want == "ready") {
			t.Errorf("%+v gives %d %s", c, code, body)
		}
		if code, _ := get(t, url+"healthz"); code != http.StatusOK {
			t.Errorf("%+v is not healthy", c)
		}
	}
}

func TestTrendsAreRatesAndBounded(t *testing.T) {
	var kept trends
	now := time.Now()
	sample := func(loaded, changes int64) point {
		now = now.Add(2 * time.Second)
		kept.sample(status.Report{Subscribers: []status.Subscriber{{Name: "copy", Tables: []status.Table{{RowsLoaded: loaded, Changes: changes}}}}}, now)
		points := kept.of("copy")
		return points[len(points)-1]
	}
	for range 2 * keptPoints {
		sample(100, 10)
	}
	if got := sample(300, 50); got.Loaded != 100 || got.Changes != 20 || len(kept.of("copy")) != keptPoints {
		t.Errorf("%+v, of %d points", got, len(kept.of("copy")))
	}
	if got := sample(0, 50); got.Loaded != 0 {
		t.Errorf("a reload gives %+v", got)
	}
	if kept.sample(status.Report{}, now); kept.of("copy") != nil {
		t.Error("a removed subscriber is kept")
	}
}
