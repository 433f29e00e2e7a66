package sourcetest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"tailrace/change"
	"tailrace/publish"
)

// Samples reads each version's log of a kind in testdata/formats to its end, and returns those ends.
// The test's package lies two directories below the module's.
func Samples(t *testing.T, kind string) (heads []change.Checkpoint) {
	t.Helper()
	dirs, _ := filepath.Glob(filepath.Join("../../testdata/formats/*/logs", kind))
	if len(dirs) == 0 {
		t.Fatalf("there is no sample of %s", kind)
	}
	for _, dir := range dirs {
		head, changes, err := readSample(dir)
		if err != nil || changes != 3 || len(head.Catalog.Tables) != 1 {
			t.Fatalf("%s has %d changes to %d tables, want 3 to 1: %v", dir, changes, len(head.Catalog.Tables), err)
		}
		heads = append(heads, head)
	}
	return heads
}

func readSample(dir string) (head change.Checkpoint, changes int, err error) {
	view, err := publish.OpenReadOnly(dir)
	if err != nil {
		return head, 0, err
	}
	reader, err := view.Read(0)
	if err != nil {
		return head, 0, err
	}
	defer reader.Close()
	for record := new(change.Record); ; {
		if more, err := reader.Next(record); !more {
			return reader.Checkpoint(), changes, err
		} else if record.Kind == change.Insert || record.Kind == change.Update || record.Kind == change.Delete {
			changes++
		}
	}
}

// Whole decodes stored JSON, and fails the test if T has no place for a part of it.
func Whole[T any](t *testing.T, stored []byte) (decoded T) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&decoded); err != nil {
		t.Fatalf("decode %s: %v", stored, err)
	}
	return decoded
}

// Receipts decodes each version's sample of an event target's receipt. The test's package lies three directories below the module's.
func Receipts[T any](t *testing.T, engine string) (receipts []T) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join("../../../testdata/formats/*/receipts", engine+".json"))
	if len(files) == 0 {
		t.Fatalf("there is no sample of %s", engine)
	}
	for _, file := range files {
		stored, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		receipts = append(receipts, Whole[T](t, stored))
	}
	return receipts
}

// MarkOf returns the engine's part of a position that trigger capture has stored.
func MarkOf(t *testing.T, position change.Position) []byte {
	t.Helper()
	const serialSize = 8
	rest, known := bytes.CutPrefix(position, []byte("trigger1"))
	if !known || len(rest) < serialSize {
		t.Fatalf("%q is no position of trigger capture", position)
	}
	return rest[serialSize:]
}
