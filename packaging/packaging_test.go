// Package packaging holds what `make package` ships.
package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"tailrace/config"
	"tailrace/config/contexts"
)

// edited copies a file with a pattern replaced, and returns the copy's path.
func edited(t *testing.T, name, pattern, replacement string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, regexp.MustCompile(pattern).ReplaceAll(text, []byte(replacement)), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUnitIsValid(t *testing.T) {
	// verify wants the program to exist.
	unit := edited(t, "tailrace.service", "/usr/bin/tailrace", "/bin/true")
	if err := os.Chmod(unit, 0o644); err != nil {
		t.Fatal(err)
	}
	output, err := exec.Command("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit).CombinedOutput()
	if err != nil || regexp.MustCompile(`tailrace\.service`).Match(output) {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestUnitIsConfined(t *testing.T) {
	// The threshold is in tenths.
	output, err := exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=20", "./tailrace.service").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestSampleConfigLoadsOnceUncommented(t *testing.T) {
	cfg, err := config.Load(t.Context(), edited(t, "tailrace.yaml", `(?m)^#(\w|  - |    \w)`, "$1"), contexts.Loader{})
	if err != nil {
		t.Fatal(err)
	}
	if cfg.StateDir != "/var/lib/tailrace" || cfg.Listen == "" || len(cfg.Sources) != 1 || len(cfg.Subscribers) != 1 {
		t.Fatalf("it gives %+v", cfg)
	}
}
