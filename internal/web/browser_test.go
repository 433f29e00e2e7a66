package web

import (
	"bufio"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const patience = 90 * time.Second

// browser is one page of a headless Chromium, driven through its DevTools pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *bufio.Reader
	session  string
	calls    int
	// complaints are the page's exceptions, and what the browser logged about it.
	complaints []string
}

// parameters are those of all the methods that are called.
type parameters struct {
	URL        string `json:"url,omitempty"`
	TargetID   string `json:"targetId,omitempty"`
	Flatten    bool   `json:"flatten,omitempty"`
	Expression string `json:"expression,omitempty"`
}

type result struct {
	TargetID, SessionID string
	Result              struct{ Value, Description string }
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	answers, theirAnswers, err := os.Pipe()
	check(t, err)
	// Chromium's helpers may still write there as they end, which t.TempDir would call a failure.
	profile, err := os.MkdirTemp("", "tailrace-chromium-")
	check(t, err)
	chromium := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,900", "--user-data-dir="+profile, "about:blank")
	chromium.Env = append(chromium.Environ(), "HOME="+profile)
	chromium.ExtraFiles, chromium.SysProcAttr = []*os.File{theirCommands, theirAnswers}, &syscall.SysProcAttr{Setpgid: true}
	check(t, chromium.Start())
	_, _ = theirCommands.Close(), theirAnswers.Close()
	t.Cleanup(func() {
		// It ends when its pipe does.
		_ = commands.Close()
		defer time.AfterFunc(5*time.Second, func() { _ = syscall.Kill(-chromium.Process.Pid, syscall.SIGKILL) }).Stop()
		_, _, _ = chromium.Wait(), answers.Close(), os.RemoveAll(profile)
	})
	check(t, answers.SetReadDeadline(time.Now().Add(3*patience)))
	b := &browser{t: t, commands: commands, answers: bufio.NewReader(answers)}
	page := b.call("Target.createTarget", parameters{URL: "about:blank"})
	b.session = b.call("Target.attachToTarget", parameters{TargetID: page.TargetID, Flatten: true}).SessionID
	b.call("Runtime.enable", parameters{})
	b.call("Log.enable", parameters{})
	b.call("Page.navigate", parameters{URL: url})
	return b
}

func (b *browser) call(method string, with parameters) result {
	b.t.Helper()
	b.calls++
	command, err := json.Marshal(struct {
		ID      int        `json:"id"`
		Session string     `json:"sessionId,omitempty"`
		Method  string     `json:"method"`
		Params  parameters `json:"params"`
	}{b.calls, b.session, method, with})
	check(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	check(b.t, err)
	for {
		text, err := b.answers.ReadBytes(0)
		check(b.t, err)
		var answer struct {
			ID     int
			Method string
			Result result
		}
		check(b.t, json.Unmarshal(text[:len(text)-1], &answer))
		if answer.ID == b.calls {
			return answer.Result
		} else if answer.Method == "Runtime.exceptionThrown" || answer.Method == "Log.entryAdded" {
			b.complaints = append(b.complaints, string(text))
		}
	}
}

// evaluate returns the value of an expression, or its error. In it, text(selector) joins the matching elements' text with "|".
func (b *browser) evaluate(expression string) string {
	b.t.Helper()
	const helpers = `const all = selector => [...document.querySelectorAll(selector)], one = selector => all(selector)[0],
		text = selector => all(selector).map(element => element.textContent).join("|");`
	value := b.call("Runtime.evaluate", parameters{Expression: "{" + helpers + "String(" + expression + ")}"}).Result
	return cmp.Or(value.Description, value.Value)
}

// await waits until an expression has a value.
func (b *browser) await(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		if got := b.evaluate(expression); got == want {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("%s is %q, not %q; complaints: %q", expression, got, want, b.complaints)
		}
	}
}
