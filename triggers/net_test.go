package triggers

import (
	"math/rand/v2"
	"testing"

	"tailrace/change"
	"tailrace/internal/spool"
)

// counter is a keyless table of one integer.
type counter struct {
	RowWriter
	t    *testing.T
	rows map[int64]int
}

func (c counter) Insert(_ change.TableID, row change.Row) error {
	c.rows[change.Int(row.Cells(nil)[0].Value())]++
	return nil
}

func (c counter) Delete(_ change.TableID, row change.Row) error {
	c.rows[change.Int(row.Cells(nil)[0].Value())]--
	return nil
}

func (c counter) Stale(_ change.TableID, reason string) error {
	c.rows[-1]++
	c.t.Log(reason)
	return nil
}

func intRow(values ...int64) change.Row {
	row := change.BeginRow(nil, len(values))
	for _, value := range values {
		row = change.AppendInt(row, change.Int64, value)
	}
	return row
}

func TestNetIsTheSameWhenItSpills(t *testing.T) {
	for _, memory := range []int{100, 4000, 0} {
		net, random := Net{rows: spool.Tally{Memory: memory}}, rand.New(rand.NewPCG(1, 2))
		out := counter{t: t, rows: map[int64]int{}}
		for range 5000 {
			value, count := random.Int64N(300), 2*random.Int64N(2)-1
			if err := net.Add(&change.Table{ID: 1}, intRow(value), count); err != nil {
				t.Fatal(err)
			}
			out.rows[value] -= int(count)
		}
		if err := net.Drain(t.Context(), out); err != nil || net.rows.Spilled() == (memory == 0) {
			t.Fatalf("with %d bytes: file %v, error %v", memory, net.rows.Spilled(), err)
		}
		net.Close()
		for value, off := range out.rows {
			if off != 0 {
				t.Errorf("with %d bytes, row %d is off by %d", memory, value, off)
			}
		}
	}
}

func TestKeyThatArrivesTwiceMakesItsTableStale(t *testing.T) {
	var net Net
	defer net.Close()
	for _, row := range []change.Row{intRow(1, 1), intRow(1, 2)} {
		if err := net.Add(&change.Table{ID: 1, Identity: []int{0}}, row, 1); err != nil {
			t.Fatal(err)
		}
	}
	out := counter{t: t, rows: map[int64]int{}}
	if err := net.Drain(t.Context(), out); err != nil || len(out.rows) != 1 || out.rows[-1] != 1 {
		t.Errorf("got %v, %v; want only a stale mark", out.rows, err)
	}
}
