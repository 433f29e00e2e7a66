package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"

	"tailrace/internal/rig"
)

// The kinds of contender whose target takes events.
const (
	kafka      = "kafka"
	parquet    = "parquet"
	clickHouse = "clickhouse"
)

var eventGoals = map[string]string{kafka: "200,000/s", parquet: "0.5x the mirror", clickHouse: "0.5x the mirror"}

// drainEvents sends the append backlog, of a million events at scale 1, to each target that takes events.
func drainEvents(l *lab) {
	source := appendOnly.source(l)
	native := l.subscription(source)
	ours := l.tailrace(source, "log", server)
	for _, kind := range []string{kafka, parquet, clickHouse} {
		if !slices.Contains(l.skip, kind) {
			ours = append(ours, l.eventContender(source.URL(), kind, int64(1000*l.scaled(1000))))
		}
	}
	caughtUp(ours)
	appendOnly.pileUp(l, source)
	l.race(native, ours)
}

func (l *lab) eventContender(source, kind string, rows int64) contender {
	dir := must(os.MkdirTemp(l.dir, kind))
	c := contender{kind: kind, source: source, events: rows}
	var count func() int64
	switch kind {
	case kafka:
		cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(4), kfake.BrokerConfigs(map[string]string{"message.max.bytes": "4194304"})))
		l.later(cluster.Close)
		c.name, c.target = "Tailrace into kfake, no schemas", "kafka://"+cluster.ListenAddrs()[0]+"?schemas=false"
		count = func() (sum int64) {
			for _, partition := range cluster.PartitionInfos("source.public.event") {
				sum += partition.HighWatermark
			}
			return sum
		}
	case parquet:
		c.name, c.target = "Tailrace into Parquet", "parquet:"+dir+"/files"
		count = func() (found int64) {
			db := must(sql.Open(duckDB, ""))
			defer db.Close()
			check(db.QueryRow(`SELECT count(id) FROM read_parquet(?)`, dir+"/files/public.event/*/*.parquet").Scan(&found))
			return found
		}
	default:
		service := must(rig.StartClickHouse(dir))
		l.later(service.Kill)
		must(service.Call(http.MethodPost, "/", "CREATE DATABASE bench"))
		c.name, c.target = "Tailrace into chdb", "clickhouse://"+service.Address+"/bench"
		count = func() int64 {
			return must(strconv.ParseInt(strings.TrimSpace(must(service.Call(http.MethodPost, "/", "SELECT count() FROM bench.event FINAL"))), 10, 64))
		}
	}
	c.pipeline = rig.NewPipeline(l.binary, dir, c.source, "log")
	c.pipeline.Subscribe("target", c.target)
	c.work = func() *rig.Process { return must(c.pipeline.Run("run", "--once")) }
	c.verify = func() error {
		if got := count(); got != rows {
			return fmt.Errorf("the target has %d rows, not %d", got, rows)
		}
		return nil
	}
	return c
}

// eventRatios relates a contender's speed to the peer's and the mirror's.
func eventRatios(r result, bestSpeed map[string]float64) string {
	parts := []string{perSecond.format(float64(r.events) / r.figure)}
	for _, other := range [][2]string{{peer, "the peer"}, {server, "the mirror"}} {
		if speed := bestSpeed[other[0]]; speed > 0 {
			parts = append(parts, fmt.Sprintf("%.2fx %s", 1/r.figure/speed, other[1]))
		}
	}
	return strings.Join(parts, ", ")
}
