package jobs_test

import "testing"

func TestTheLastRowWinsAmongKeysThatACollationMerges(t *testing.T) {
	onEachEngine(t, func(p *project) {
		blind, other := "varchar(9) COLLATE NOCASE", "A"
		switch p.engine {
		case "postgres":
			blind, other = "char(9)", `"a "`
		case "mysql", "mariadb":
			blind, other = "varchar(9) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci", "Á"
		}
		p.sql("CREATE TABLE t (k " + blind + ", n int); INSERT INTO t VALUES ('a', 0)")
		p.file("in.csv", "k,n\na,1\nb,2\n"+other+",3\n")
		const step = "\n- {name: a, commit_every: 100, read: {file: in.csv}, write: {database: db, table: t, mode: upsert, key: k}}"
		for range 2 { // The key is there, then it is not.
			p.run(step)
			p.expect("SELECT n FROM t ORDER BY n", "2; 3")
			p.sql("DELETE FROM t")
		}
	})
}
