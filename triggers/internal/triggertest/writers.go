package triggertest

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"
)

// BankSQL makes the tables of [Pipeline.Transfer].
const BankSQL = `create table account (id int primary key, balance int);
create table entry (amount int);
insert into account values (0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0);`

// Transfer has writers, which hold their transactions open and roll some back, add
// entries to accounts. It requires that the sums agree whenever it looks.
func (p *Pipeline) Transfer(db *sql.DB, writers int) {
	p.t.Helper()
	totals := map[int]bool{}
	var running sync.WaitGroup
	for writer := range writers {
		random := rand.New(rand.NewPCG(1, uint64(writer)))
		running.Go(func() {
			for range 40 {
				if err := transfer(db, random); err != nil {
					p.t.Error(err)
					return
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	defer running.Wait()
	for finished := false; !finished; {
		select {
		case <-done:
			finished = true
		case <-time.After(5 * time.Millisecond):
		}
		p.CatchUp()
		balances, entries := p.sumOfLast("account"), p.sumOfLast("entry")
		if totals[entries] = true; balances != entries {
			p.t.Errorf("a poll ended inside a transaction: accounts hold %d and entries %d", balances, entries)
		}
	}
	if p.SettleInPlace(); len(totals) < 2 {
		p.t.Error("no poll ran beside the writers")
	}
}

func (p *Pipeline) sumOfLast(table string) (sum int) {
	for _, row := range p.Rows(table) {
		n, err := strconv.Atoi(row[strings.LastIndex(row, "|")+1:])
		if err != nil {
			p.t.Fatal(err)
		}
		sum += n
	}
	return sum
}

func transfer(db *sql.DB, random *rand.Rand) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	amount := random.IntN(9) + 1
	for _, statement := range []string{
		fmt.Sprintf("insert into entry values (%d)", amount),
		fmt.Sprintf("update account set balance = balance + %d where id = %d", amount, random.IntN(8)),
	} {
		if _, err := tx.Exec(statement); err != nil {
			return err
		}
		time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
	}
	if random.IntN(5) == 0 {
		return nil
	}
	return tx.Commit()
}
