package subscribe_test

import (
	"strings"
	"testing"

	"tailrace/publish"
	"tailrace/subscribe"
)

func TestLogThatHasMovedToKafkaIsNotRead(t *testing.T) {
	stateDir := t.TempDir()
	dir := subscribe.LogDir(stateDir, "shop")
	log, err := publish.Open(dir)
	if err != nil {
		t.Fatal(err)
	} else if publish.Remove(dir) == nil {
		t.Fatal("a log was removed under its writer")
	} else if err := log.Close(); err != nil {
		t.Fatal(err)
	} else if err := publish.Remove(dir); err != nil {
		t.Fatal(err)
	}
	if _, err := subscribe.Open(stateDir, "shop", "mailer"); err == nil || !strings.Contains(err.Error(), "in Kafka is read with `tailrace tail`") {
		t.Fatalf("Open gives %v", err)
	}
}
