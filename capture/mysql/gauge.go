package mysql

import (
	"context"

	"tailrace/capture"
	"tailrace/internal/dialect/mysql/client"
)

// offsetBits is the part of a mark below the file's number.
const offsetBits = 40

// mark orders places for a [capture.Meter].
func (p place) mark() uint64 { return p.fileNumber()<<offsetBits | p.Offset }

type gauge struct{ *client.Conn }

// OpenGauge implements [capture.Gauged].
func (s *Source) OpenGauge(ctx context.Context) (capture.Gauge, error) {
	conn, err := s.dial(ctx)
	return gauge{conn}, err
}

func (g gauge) Read(ctx context.Context, reached uint64) (capture.Reading, error) {
	end, err := binlogEnd(ctx, g.Conn)
	reading := capture.Reading{End: end.mark()}
	if err != nil || reached == 0 {
		return reading, err
	}
	ends := []place{end}
	if reached>>offsetBits < end.fileNumber() {
		if ends, err = g.fileEnds(ctx); err != nil {
			return reading, err
		}
	}
	var unread uint64
	for _, end := range ends {
		if end.mark() > reached {
			unread += min(end.mark()-reached, end.Offset)
		}
	}
	reading.Unread = new(int64(unread))
	return reading, nil
}

func (g gauge) fileEnds(ctx context.Context) ([]place, error) {
	files, err := g.Query(ctx, "SHOW BINARY LOGS")
	ends := make([]place, len(files))
	for i := 0; i < len(files) && err == nil; i++ {
		ends[i], err = parsePlace(files[i][0], files[i][1])
	}
	return ends, err
}
