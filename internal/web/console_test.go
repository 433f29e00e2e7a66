package web

import (
	"strings"
	"sync"
	"testing"

	"tailrace/internal/status"
)

func TestConsoleInChromium(t *testing.T) {
	board, cfg := troubledBoard(), configWithJob(t)
	cfg.Listen, cfg.ListenToken = anyLoopbackPort, "a-token-of-some-length"
	server, err := listen(board, cfg)
	check(t, err)
	stop := sync.OnceFunc(server.Start())
	defer stop()
	b := openBrowser(t, strings.Replace(server.URL(), "//", "//anyone:"+cfg.ListenToken+"@", 1))

	b.await(`text("#verdict")`, "1 table stopped")
	b.await(`text(".flow strong")`, "shop|warehouse|bus")
	b.await(`text(".source .figure b")`, "< 3 s|4.1 kB|20 GB")
	b.await(`text(".subscriber .gauge")`, "250 of about 1,000 rows")
	b.await(`text(".plot h2")`, "Lag|Changes per second|Rows loaded per second")
	b.await(`text(".plot:first-child .legend b")`, "1.5 s|10 min")
	b.await(`text("#findings .badge")`, "different|3 values")

	// Of 1,000 tables, those in trouble come first.
	b.await(`text("tbody tr:nth-child(-n + 4) .badge")`, "stopped|stale|loading|live")
	b.await(`text(".pager small")`, "1–12 of 1,000")
	b.evaluate(`one("[data-page='1']").click()`)
	b.await(`text(".pager small")`, "13–24 of 1,000")
	b.evaluate(`one("[data-order=Reloads]").click()`)
	b.await(`text("tbody tr:first-child td")`, "prices|live|0|7|3|2")
	b.evaluate(`(one("#search").value = "REWRITTEN", one("#search").dispatchEvent(new Event("input")))`)
	b.await(`text("tbody .reason")`, "the table was rewritten")
	b.evaluate(`(one("#search").value = "", one("#search").dispatchEvent(new Event("input")), one("[data-state=stopped]").click())`)

	b.await(`text("tbody .reason, .rejects strong, .flow .note, .job .title small")`, strings.Repeat(markup+"|", 4)+markup)
	b.await(`all("#planted").length`, "0")

	b.await(`text(".plan .step.bad text:not(.detail)")`, "right")
	b.await(`all(".plan .edge").map(edge => edge.classList[1])`, "ok,error,after,after")
	b.evaluate(`one(".runs button").click()`)
	b.await(`text(".run .badge, .plan .step.good text:not(.detail)")`, "ok|begin|left|finish")

	b.evaluate(`all(".subscriber")[1].click()`)
	b.await(`text("tbody td:first-child")`, "only_on_the_bus")
	board.Subscriber("bus", func(s *status.Subscriber) { s.State = status.Paused })
	b.await(`text(".subscriber .badge")`, "loading|paused")
	b.await(`document.documentElement.scrollWidth <= innerWidth`, "true")
	if len(b.complaints) > 0 {
		t.Errorf("the browser complains: %q", b.complaints)
	}

	b.await(`(() => { try { document.body.innerHTML = "<p>"; } catch (error) { return error.name; } })()`, "TypeError")
	stop()
	b.await(`text("#verdict")`, "The daemon does not answer")
}
