// Package e2e judges the tailrace binary from outside, through the databases' own drivers.
package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"tailrace/internal/rig"
)

var buildDir string

var binary = sync.OnceValues(func() (string, error) {
	// The go command caches a test's result by what the test has opened, and no import leads to the product.
	err := filepath.WalkDir("..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return rig.Build(buildDir, "faults")
})

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "tailrace-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
