package dialect

import "context"

// ExecAll runs statements one after the other, up to the first that fails.
func ExecAll(ctx context.Context, session Querier, statements ...string) error {
	for _, sql := range statements {
		if _, err := session.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// Interrupt calls interrupt once ctx ends. After stop has returned, it is not running and never will.
func Interrupt(ctx context.Context, interrupt func()) (stop func()) {
	done := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(done)
		interrupt()
	})
	return func() {
		if !cancel() {
			<-done
		}
	}
}
