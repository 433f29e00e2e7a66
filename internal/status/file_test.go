package status

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tailrace/internal/fault"
)

func TestReportIsReadWhileRunningAndAfterwards(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	if published, err := Read(dir); err != nil || published.Running || !published.Written.IsZero() {
		t.Fatalf("before the first run: %+v, %v", published, err)
	}
	var board Board
	board.Source("shop", func(s *Source) { s.State = Streaming })
	board.SetConsole("http://127.0.0.1:1/")
	release, err := board.Claim(dir)
	if err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(time.Millisecond) {
		published, err := Read(dir)
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("while running: %+v, %v", published, err)
		}
		if published.Running && len(published.Sources) == 1 {
			break
		}
	}
	if _, err := new(Board).Claim(dir); !fault.IsSetting(err) {
		t.Fatal("a second daemon gets", err)
	}
	board.Source("shop", func(s *Source) { s.Offset = 7 })
	release()
	if published, err := Read(dir); err != nil || published.Running || published.Console != "" || published.Sources[0].Offset != 7 {
		t.Fatalf("afterwards: %+v, %v", published, err)
	}
	if info, err := os.Stat(filepath.Join(dir, fileName)); err != nil || info.Mode() != 0o600 {
		t.Fatal(info, err)
	}
}

func TestUnreadableFiles(t *testing.T) {
	for content, want := range map[string]string{`{"version":2,"sources":7}`: "newer Tailrace", "": "writes anew"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, fileName), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", content, err)
		}
	}
}

func TestReportThatCannotBeReplacedIsNotShown(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(write(dir, Report{}), os.Mkdir(filepath.Join(dir, fileName+".new"), 0o700)); err != nil {
		t.Fatal(err)
	}
	release, err := new(Board).Claim(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if published, err := Read(dir); err != nil && published.Running && strings.Contains(err.Error(), "free space") {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%+v, %v", published, err)
		}
	}
}
