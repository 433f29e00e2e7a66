package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"time"

	"tailrace/capture"
	"tailrace/internal/dialect/sqlserver"
	"tailrace/internal/fault"
	"tailrace/triggers"
)

// surveyInterval bounds how long a change of rights or settings, which no pulse shows, goes unnoticed.
const surveyInterval = 30 * time.Second

// installer keeps a survey current, and sets up what that finds missing.
type installer struct {
	*database
	found    *survey
	surveyed time.Time
	failures map[int32]*failure
}

// failure is why a table's set-up did not work.
type failure struct {
	triggers.Retry
	reason string
}

func (in *installer) due() bool {
	for _, f := range in.failures {
		if !f.Waiting() {
			return true
		}
	}
	return time.Since(in.surveyed) > surveyInterval
}

// expire makes the next survey due at once.
func (in *installer) expire() { in.surveyed = time.Time{} }

// refresh needs a session with no open transaction. A table that cannot be set up holds up no other.
func (in *installer) refresh(ctx context.Context, s *session) error {
	in.expire()
	found, err := in.prepare(ctx, s)
	if err != nil {
		return err
	}
	altered, err := in.prepareTables(ctx, s, found)
	if altered && err == nil {
		var plan capture.Plan
		in.method.advise(found, &plan)
		for _, warning := range plan.Warnings {
			in.options.Logger.Warn(warning)
		}
		found, err = in.look(ctx, s)
	}
	if err != nil {
		return err
	}
	for _, t := range found.tables {
		if len(t.setup) == 0 {
			continue
		}
		if t.unstreamed = "its capture is not set up: " + capture.RemedySetup; in.failures[t.Object] != nil {
			t.unstreamed = in.failures[t.Object].reason
		}
	}
	for _, o := range found.leftovers {
		if !in.mayAlter(found) {
			break
		}
		if err := s.alter(ctx, o.removal); err != nil {
			in.options.Logger.Warn("could not remove what is no longer needed", "object", o.description, "error", err)
		}
	}
	in.found, in.surveyed = found, time.Now()
	return nil
}

func (in *installer) mayAlter(found *survey) bool { return in.options.AlterSource && found.owner }

// prepare returns a survey of a database that needs no more set-up of its own.
func (in *installer) prepare(ctx context.Context, s *session) (*survey, error) {
	found, err := in.look(ctx, s)
	if err != nil || len(found.setup) == 0 {
		return found, err
	}
	if !in.mayAlter(found) {
		return nil, fault.Setting("the database is not set up for capture, and Tailrace may not alter it: %s", capture.RemedySetup)
	}
	if err := in.method.obstacle(ctx, s, found); err != nil {
		return nil, err
	}
	in.options.Wait("setting the database up for capture, which waits for its open transactions")
	defer in.options.Wait("")
	for _, statement := range found.setup {
		switch err := s.alter(ctx, statement); {
		case err == nil:
		case isLocked(err) || !fault.IsTable(err) && !fault.IsSetting(err):
			return nil, fmt.Errorf("set the database up for capture: %s", err.Error())
		default:
			return nil, fault.Setting("set the database up for capture: %s: %s", err.Error(), capture.RemedySetup)
		}
	}
	if found, err = in.look(ctx, s); err == nil && len(found.setup) > 0 {
		err = fault.Setting("setting the database up for capture had no effect: %s", capture.RemedySetup)
	}
	return found, err
}

func (in *installer) prepareTables(ctx context.Context, s *session, found *survey) (altered bool, err error) {
	failures := map[int32]*failure{}
	for _, t := range found.tables {
		if len(t.setup) == 0 || !in.mayAlter(found) {
			continue
		}
		f := cmp.Or(in.failures[t.Object], &failure{})
		if f.Waiting() {
			failures[t.Object] = f
			continue
		}
		var err error
		for i := 0; i < len(t.setup) && err == nil; i++ {
			err = s.alter(ctx, t.setup[i])
		}
		if altered = true; err == nil {
			continue
		}
		if sqlserver.ErrorNumber(err) == 0 {
			return false, fmt.Errorf("set up the capture of %s: %w", t, err)
		}
		if f.reason = "its capture could not be set up: " + err.Error(); isLocked(err) {
			f.reason = "a transaction keeps its capture from being set up, which is tried again"
		}
		f.Tried(false)
		failures[t.Object] = f
	}
	in.failures = failures
	return altered, nil
}

// alter runs DDL, and ends the transaction that a failure may leave open.
func (s *session) alter(ctx context.Context, statement string) error {
	err := s.exec(ctx, statement)
	if err != nil {
		return cmp.Or(s.end(ctx), err)
	}
	return nil
}

// wrappedLock matches where a CDC procedure quotes a lock timeout or deadlock in an error of its own.
var wrappedLock = regexp.MustCompile(`\b(1222|1205): `)

func isLocked(err error) bool {
	return err != nil && (isBusy(err) || wrappedLock.MatchString(err.Error()))
}

// addClaim and dropClaim take the further arguments that name a table, or none for the database.
func (d *database) addClaim(on string) string {
	return "EXEC sys.sp_addextendedproperty @name = " + sqlserver.Literal(d.claim) + ", @value = 1" + on
}

func (d *database) dropClaim(on string) string {
	return "EXEC sys.sp_dropextendedproperty @name = " + sqlserver.Literal(d.claim) + on
}

// onSuccess joins two statements. The server runs both, so a claim and its setting change together.
func onSuccess(first, second string) string { return first + "; IF @@ERROR = 0 " + second }

// turnOn returns the set-up for a setting that is off, given a batch that claims it only if it has turned it on.
// Any earlier claim goes first, or teardown would turn off what someone else enables after a failure.
func (d *database) turnOn(claimed bool, on, batch string) []string {
	if claimed {
		return []string{d.dropClaim(on), batch}
	}
	return []string{batch}
}

// release returns what teardown removes of the database's setting and its claim. The batch removes both.
func (d *database) release(v server, unused bool, setting, batch string) []object {
	switch {
	case !v.claimed:
		return nil
	case unused:
		return []object{{setting + " for the database", batch}}
	default:
		return []object{{"extended property " + d.claim, d.dropClaim("")}}
	}
}
