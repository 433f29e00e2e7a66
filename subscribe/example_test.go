package subscribe_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"tailrace/capture"
	"tailrace/change"
	"tailrace/publish"
	"tailrace/subscribe"
)

// A program pulls what has changed since its last run.
func Example() {
	stateDir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(stateDir)
	for _, customer := range []string{"Ada", "Grace"} {
		if err := errors.Join(captureInsert(stateDir, customer), pull(stateDir)); err != nil {
			log.Print(err)
		}
	}
	// Output:
	// new in customers: Ada
	// new in customers: Grace
}

func pull(stateDir string) error {
	consumer, err := subscribe.Open(stateDir, "shop", "mailer")
	if err != nil {
		return err
	}
	defer consumer.Close()
	end, err := consumer.Read(context.Background(), consumer.Cursor(), func(c *subscribe.Change) error {
		switch c.Kind {
		case change.Insert:
			name := change.Row(c.New).Cells(nil)[0]
			fmt.Printf("new in %s: %s\n", c.Definition, change.AppendText(nil, c.Definition.Columns[0].Type.Kind, name.Value()))
		case change.Stale:
			fmt.Printf("read all of %s again: %s\n", c.Definition, c.Text())
		default:
		}
		return nil
	})
	if err != nil {
		return err
	}
	return consumer.Move(end) // Only once the changes have been dealt with.
}

// captureInsert stands in for `tailrace run`.
func captureInsert(stateDir, name string) error {
	written, err := publish.Open(subscribe.LogDir(stateDir, "shop"))
	if err != nil {
		return err
	}
	feed := capture.NewFeed(written)
	customers := &change.Table{ID: 1, Name: "customers", Columns: []change.Column{{ID: 1, Name: "name", Type: change.Type{Kind: change.Text}}}}
	_, err = feed.Define([]capture.Definition{{Table: customers}}, nil)
	return errors.Join(err, feed.Insert(1, change.AppendCell(change.BeginRow(nil, 1), name)), feed.Commit([]byte(name), time.Now()), written.Close())
}
