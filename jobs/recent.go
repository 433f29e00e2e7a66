package jobs

import "tailrace/jobs/spec"

// Recent is [Runner.History] for no more than the last count runs. The job's path must be absolute.
func (r Runner) Recent(path string, count int) (runs []*RunRecord, err error) {
	paths := journals(r.historyDir(&spec.Job{Path: path}))
	for _, path := range paths[max(len(paths)-count, 0):] {
		record, _, err := readJournal(path)
		if err != nil {
			return nil, err
		}
		for _, step := range record.Steps {
			step.Assigned = nil // They may be secrets.
		}
		runs = append(runs, record)
	}
	return runs, nil
}
