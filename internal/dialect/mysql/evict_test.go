package mysql

import (
	"context"
	"slices"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"
)

func TestHolderThatHasEndedStopsNoEviction(t *testing.T) {
	var kills []string
	err := killHolders(t.Context(), func(_ context.Context, sql string) ([][]string, error) {
		if strings.HasPrefix(sql, "SELECT") {
			return [][]string{{"7", "", "9"}}, nil
		}
		kills = append(kills, sql)
		return nil, Classify(&driver.MySQLError{Number: 1094, Message: "Unknown thread id"})
	}, "holders")
	if err != nil || !slices.Equal(kills, []string{"KILL 7", "KILL 9"}) {
		t.Fatalf("ran %q, and failed with %v", kills, err)
	}
}
