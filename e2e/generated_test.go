package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tailrace/internal/sqlgen"
)

var (
	soak     = flag.Duration("soak", 0, "have TestGenerated try random seeds for this long on each source")
	onlySeed = flag.Uint64("seed", 0, "have TestGenerated try only this seed")
)

func TestGenerated(t *testing.T) {
	forEach(t, sourceKinds, func(t *testing.T, kind sourceKind) {
		try := func(seed uint64) bool {
			return t.Run(fmt.Sprint(seed), func(t *testing.T) { runGenerated(t, kind, seed) })
		}
		switch end := time.Now().Add(*soak); {
		case *onlySeed != 0:
			try(*onlySeed)
		case *soak == 0:
			try(1)
			try(2)
		default:
			for time.Now().Before(end) && try(1+rand.Uint64N(1e9)) {
			}
		}
	})
}

func runGenerated(t *testing.T, kind sourceKind, seed uint64) {
	source := newSource(t, kind.flavor)
	text := sqlgen.Case(source.engine, seed)
	c := parseCase("generated", text)
	played := 0
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to replay with the mishaps: go test ./e2e -run Generated/%s -seed %d\nor without, save this in testdata/cases/%s:",
				kind, seed, source.engine)
			fmt.Println(c.setup + strings.Join(append([]string{""}, c.rounds[:played]...), "-- stream"))
		}
	})

	source.run(t, c.setup)
	p := newPipeline(t, source, kind.capture, newTargets(t, targetEngines()...)...)
	links := p.throughProxies()
	random := rand.New(rand.NewPCG(seed, 1))
	p.start()
	for _, round := range c.rounds {
		played++
		if random.IntN(4) == 0 {
			p.kill() // so that the source's catalog runs ahead of the stream
			source.run(t, round)
			p.start()
		} else {
			source.run(t, round)
		}
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		switch mishap := random.IntN(3); {
		case mishap == 0:
			p.kill()
			p.start()
		case mishap == 1 && links != nil:
			links[random.IntN(len(links))].cut()
		}
		if random.IntN(3) > 0 {
			p.converge()
		}
	}
	p.kill()
	p.once()
	if !c.says("may reload") {
		p.requireNoReload()
	}
}
