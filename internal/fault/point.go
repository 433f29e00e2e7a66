package fault

// Point names a moment at which tests kill the process.
type Point string

// The moments at which a crash does the most harm.
const (
	LogWritten      Point = "log-written"      // records are in the file but not synced
	LogSynced       Point = "log-synced"       // the log has synced; the source has not been told
	SourceToldOfLog Point = "source-told"      // the source was told to forget
	RowsWritten     Point = "rows-written"     // a target transaction holds rows but no offset
	TargetCommitted Point = "target-committed" // the target has committed; the cursor has not moved
	Altered         Point = "altered"          // a target table has a new definition, which the state does not show yet
	PartCopied      Point = "part-copied"      // a shadow table holds a part of its rows
	TableLoaded     Point = "table-loaded"     // a complete shadow table has been recorded
	Publishing      Point = "publishing"       // shadow tables are in place, not yet committed

	StatementCommitted Point = "statement-committed" // a MySQL target has run COMMIT, or DDL that implies it

	StepCommitting Point = "step-committing" // a job's journal expects a commit, which has not begun
	StepCommitted  Point = "step-committed"  // a job's step has committed; the journal does not show its success
	FilePlaced     Point = "file-placed"     // a job's step has put one of its files in place

	EventsAcknowledged Point = "events-acknowledged" // a target has events; the progress has not been stored
	FilesRecorded      Point = "files-recorded"      // the progress names files that are not in place yet
)
