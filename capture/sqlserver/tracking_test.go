package sqlserver_test

import (
	"strings"
	"testing"

	"tailrace/capture/sourcetest"
	"tailrace/capture/sqlserver"
)

func TestTrackingConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Subject{New: sqlserver.NewTracking, Open: openModel, Serial: "id bigint primary key default (random())"}.Run(t)
}

func TestTrackingWritesNetChanges(t *testing.T) {
	l := settledLab(t, sqlserver.NewTracking, shop)
	l.expectTransactions(`begin; update item set qty = 5 where id = 1; update item set qty = 6 where id = 1;
		delete from item where id = 2; insert into item values (2, 'again', 2);
		insert into item values (8, 'brief', 8); delete from item where id = 8;
		delete from item where id = 3; insert into item values (3, 'x', 0); delete from item where id = 3;
		insert into other values (2); commit`,
		"item >1|a|6, item >2|again|2, item 3|c|3>, other >2")
	l.SettleInPlace()
}

func TestTrackingFindsOldRows(t *testing.T) {
	l := newLab(t, sqlserver.NewTracking, shop)
	l.Options.WholeRows = func(string, string) bool { return true }
	l.Start()
	l.Settle()
	l.expectTransactions("update item set qty = 5 where id = 1", "item 1|a|1>1|a|5")
}

func TestTrackingCannotPlaceARowThatCameAndWent(t *testing.T) {
	l := settledLab(t, sqlserver.NewTracking, shop)
	l.WhileStopped("insert into item values (8, 'brief', 8); delete from item where id = 8; delete from other")
	l.expectReloads("item: a row came and went")
	l.Expect("other")
}

func TestTrackingNoticesTruncate(t *testing.T) {
	l := settledLab(t, sqlserver.NewTracking, shop)
	l.Run("truncate table item; insert into item values (9, 'z', 9)")
	l.expectReloads("item: the table was replaced or truncated")
	l.Expect("item", "9|z|9")
}

func TestTrackingOutlastsARebuild(t *testing.T) {
	l := settledLab(t, sqlserver.NewTracking, shop)
	l.Run("alter table item rebuild; delete from item where id = 1")
	l.SettleInPlace()
}

func TestTrackingRefreshesKeylessTables(t *testing.T) {
	l := settledLab(t, sqlserver.NewTracking, "create table visit (n int); insert into visit values (1), (1)")
	if reason := l.Table("visit").Unstreamed; !strings.Contains(reason, "needs a primary key") {
		t.Errorf("visit is unstreamed for %q", reason)
	}
	l.WhileStopped("insert into visit values (2)")
	l.expectReloads("visit: Change Tracking needs a primary key")
	l.Expect("visit", "1", "1", "2")
}

func TestTrackingCutsExactlyUnderAWriter(t *testing.T) {
	l := settledLab(t, sqlserver.NewTracking, shop)
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for running := true; running && err == nil; {
			err = l.model.Script("insert into other select max(id) + 1 from other; delete from other where id < (select max(id) - 2 from other)")
			select {
			case <-stop:
				running = false
			default:
			}
		}
		stopped <- err
	}()
	defer func() {
		if close(stop); <-stopped != nil {
			t.Error("the writer failed")
		}
	}()
	for range 3 {
		l.SettleInPlace()
	}
}
