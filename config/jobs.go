package config

import (
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
)

// Job is a batch job that the daemon runs.
type Job struct {
	// File is an absolute path.
	File     string
	Schedule cron.Schedule
	// Context holds values of variables, each as KEY=VALUE.
	Context []string
}

type jobEntry struct {
	File     string      `mapstructure:"file" required:"true" doc:"The job's YAML file."`
	Schedule string      `mapstructure:"schedule" required:"true" doc:"Five cron fields in local time, perhaps after CRON_TZ=ZONE; or @daily, @every 5m and the like."`
	Context  []string    `mapstructure:"context" doc:"Values of the job's variables, each as KEY=VALUE."`
	Unknown  unknownKeys `mapstructure:",remain"`
}

func (b *builder) jobs(entries []jobEntry) (jobs []Job) {
	for i, entry := range entries {
		at := fmt.Sprintf("jobs[%d].", i)
		reportUnknown[jobEntry](b, at, entry.Unknown)
		if entry.File == "" {
			b.report(at+"file", "is needed")
		}
		job := Job{File: b.path(at+"file", entry.File)}
		for _, value := range entry.Context {
			job.Context = append(job.Context, b.text(at+"context", value))
		}
		var err error
		if job.Schedule, err = cron.ParseStandard(b.text(at+"schedule", entry.Schedule)); err != nil {
			b.report(at+"schedule", `write minute, hour, day, month and weekday, as in "30 2 * * *": %v`, err)
		} else if job.Schedule.Next(time.Now()).IsZero() {
			b.report(at+"schedule", "that day never comes")
		}
		jobs = append(jobs, job)
	}
	return jobs
}
