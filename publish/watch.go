package publish

import "tailrace/change"

// Watch returns the head's offset, and a channel that is closed when that changes or the log closes.
func (l *Log) Watch() (head change.Offset, advanced <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head.Offset, l.advanced
}
