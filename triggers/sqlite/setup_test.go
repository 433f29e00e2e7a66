package sqlite

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"tailrace/internal/dialect/sqlite"
)

func TestSchemaThatDoesNotParseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	conn, err := sqlite.Connect(path)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var changes triggerChanges
	for i := range manyTriggers {
		name := fmt.Sprint("r", i)
		changes.creations = append(changes.creations, trigger{name, "t", "CREATE TRIGGER " + name + " AFTER INSERT ON t BEGIN SELECT 1; END"})
	}
	changes.creations = append(changes.creations, trigger{"bad", "t", "CREATE TRIGGER bad AFTER INSERT ON t BEGIN"})
	if err := conn.Run("CREATE TABLE t (a)", "BEGIN IMMEDIATE"); err != nil {
		t.Fatal(err)
	}
	if err := changes.apply(conn); err == nil {
		t.Error("a malformed trigger was accepted")
	}
	conn.End()
	if count, err := conn.Int("SELECT count(*) FROM sqlite_master"); count != 1 || err != nil {
		t.Errorf("the file has %d objects: %v", count, err)
	}
}
