// Package examples holds jobs that run as they are.
package examples

import (
	"os"
	"path/filepath"
	"testing"

	"tailrace/engines"
	"tailrace/jobs"
)

func TestExamples(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	for _, path := range append(paths, paths...) {
		if err := (jobs.Runner{Engines: engines.Jobs}).Run(t.Context(), path); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{
		"counts.csv":          "table,rows\ncustomers,3\norders,4\nproducts,3\n",
		"large-markets.csv":   "country,revenue\nFR,253.96\nDE,123.50\n",
		"small-markets.jsonl": `{"country":"GB","revenue":39.98}` + "\n",
		"rejected-orders-2025-01.csv": "id,customer_id,ordered,quantity,price,reject_reason,reject_record\n" +
			"103,9,2025-01-17,3,4.50,no match in the lookup customer,\n",
	} {
		if got, err := os.ReadFile(filepath.Join(dir, "out", name)); string(got) != want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, want)
		}
	}
}
