package schema

import (
	"slices"
	"testing"

	"tailrace/change"
)

var home = Session{Database: "d", Default: Encoding{Charset: "utf8mb4"}}

func sample() Schema {
	s := Schema{}
	for _, sql := range []string{
		"create table p (id int primary key, v varchar(5), e enum('a', 'b'), g int as (id + 1), l char(1) charset latin1, h text as (concat(l, 'x')))" +
			" partition by list (id) (partition a1 values in (1, 2), partition a2 values in (3))",
		"create table c (id int primary key, p int, foreign key (p) references p (id) on delete cascade on update cascade)",
		"create table gc (c int, foreign key (c) references c (id) on delete set null)",
	} {
		for _, name := range s.Apply(Statement{SQL: sql, Session: home}, "d").Named {
			s[name].ID = change.TableID(len(s))
		}
	}
	return s
}

var outcomes = map[string]string{
	"alter table p modify v varchar(6)":                    "kept",
	"alter table p modify v text":                          "kept",
	"alter table p modify e enum('b', 'c', 'a')":           "kept",
	"/* a */ ALTER /*!50100 TABLE */ `d`.`p` add x int":    "kept",
	"alter table p rename column v to w, algorithm = copy": "kept",
	"alter table elsewhere.p drop v":                       "kept",
	"insert into elsewhere.beat values (now())":            "kept",
	"grant select on d.* to u":                             "kept",
	"alter table p modify v varchar(4)":                    "rewritten",
	"alter table p modify v varchar(5) charset latin1":     "rewritten",
	"alter table p modify id int unsigned":                 "rewritten",
	"alter table p modify e enum('a', 'c')":                "rewritten",
	"alter table p modify g int as (id + 2)":               "rewritten",
	"alter table p add x int default (rand())":             "rewritten",
	"alter table p add x decimal(3,1) default 1.25":        "rewritten",
	"alter ignore table p add unique (v)":                  "rewritten",
	"alter table p truncate partition a":                   "rewritten",
	"alter table p modify h text as (CONCAT(L, 'x'))":      "kept",
	"alter table p modify h text as (concat(l, 'X'))":      "rewritten",
	"alter table p modify l char(2) charset latin1":        "kept",
	"alter table p rename column l to m":                   "rewritten",
	"alter table p drop l, add l char(1)":                  "rewritten",
	"alter table p add x double default -0.0":              "rewritten",
	"alter table p add x double default -0.5":              "kept",
	"alter table p modify l char(1) charset utf8mb4":       "rewritten",

	"alter table p add partition (partition b values in (4))":                          "kept",
	"alter table p reorganize partition a1, a2 into (partition b values in (3, 2, 1))": "kept",
	"alter table p reorganize partition a1 into (partition b values in (1))":           "rewritten",

	"alter table p something new": "lost",
	"alter table p drop missing":  "lost",
	"insert into p values (1)":    "unknown",
	"something new":               "unknown",
}

func TestWhatStatementsDoToRows(t *testing.T) {
	for sql, want := range outcomes {
		s, got := sample(), "kept"
		switch effect, table := s.Apply(Statement{SQL: sql, Session: home}, "d"), s[Name{"d", "p"}]; {
		case effect.Unknown:
			got = "unknown"
		case table.Lost != "":
			got = "lost"
		case table.Rewritten != "":
			got = "rewritten"
		}
		if got != want {
			t.Errorf("%s: %s, want %s", sql, got, want)
		}
	}
}

func TestOnlyPlainWritesHaveATarget(t *testing.T) {
	for sql, plain := range map[string]bool{
		"insert ignore into d.p (id) values (1), (2) on duplicate key update v = concat(v, 'f(')": true,
		"replace p set id = 1": true, "delete from `p`": true, "update p set v = (1 + 2) where id in (3)": true,
		"insert into p select * from a_view": false, "insert into p (table a_view)": false, "update p, c set c.p = 1": false,
		"delete from p using p join c": false, "update p set v = f(1)": false, "update p set v = d.now()": false, "update p set v = `abs`(1)": false,
	} {
		target := sample().Apply(Statement{SQL: sql, Session: home}, "d").Target
		if (target != nil) != plain || plain && *target != (Name{"d", "p"}) {
			t.Errorf("%s: the target is %v", sql, target)
		}
	}
}

func TestReachTurnsInexactAfterATableThatIsNotCaptured(t *testing.T) {
	s := sample()
	child := s[Name{"d", "c"}]
	if reach := s.Reach(child, &child.ForeignKeys[0], true); !reach.Followed || !slices.Equal(reach.All, []change.TableID{2, 3}) || reach.Inexact != nil {
		t.Errorf("a delete reaches %+v", reach)
	}
	if reach := s.Reach(child, &child.ForeignKeys[0], false); !slices.Equal(reach.All, []change.TableID{2}) {
		t.Errorf("an update reaches %+v", reach)
	}
	child.ID = 0
	if reach := s.Reach(child, &child.ForeignKeys[0], true); reach.Followed || !slices.Equal(reach.Inexact, []change.TableID{3}) {
		t.Errorf("a delete reaches %+v", reach)
	}
}

// No statement may cause a panic or leave a table under another's name.
func FuzzApply(f *testing.F) {
	for sql := range outcomes {
		f.Add(sql)
	}
	f.Add("create table p (a int) partition by range (a) (partition x values less than (1), partition y values less than maxvalue)")
	f.Add("rename table p to x, c to p")
	f.Add("create table n (a set('x') not null, b timestamp(3) default '2020-01-01', unique key (a(1), (b)), key (a)) engine=x")
	f.Fuzz(func(t *testing.T, sql string) {
		s := sample()
		s.Apply(Statement{SQL: sql, Session: home}, "d")
		for name, table := range s {
			s.References(table)
			s.Descendants(name)
			if table.Canonical().Name != name.Table {
				t.Errorf("%s is known as %s", table.Name, name)
			}
		}
	})
}
