package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"tidegate.dev/tidegate/pkg/tide/ledger"
	"tidegate.dev/tidegate/pkg/tide/replay"
)

// jobFlags are those of the commands that play a job trace.
type jobFlags struct {
	replay.JobOptions
	cmd            *cobra.Command
	path, runTimes string
	// trace is nil without --jobs.
	trace []replay.Job
}

func addJobFlags(cmd *cobra.Command) *jobFlags {
	j, flags := &jobFlags{cmd: cmd}, cmd.Flags()
	flags.StringVar(&j.path, "jobs", "",
		"CSV file of batch jobs to play on the lent nodes, with the columns submit and seconds.")
	flags.IntVar(&j.Slots, "slots", 8, "Size of a node for --jobs, in GPUs, or else in pairs of cores.")
	flags.Float64Var(&j.Load, "job-load", 1.5,
		"Work that --jobs offers, as a multiple of the lent time. At 0, jobs come at their own times.")
	flags.StringVar(&j.runTimes, "run-times", "learned",
		"Whether the run times of --jobs are learned, or given by each job.")
	flags.DurationVar(&j.SaveEvery, "save-every", ledger.SaveInterval,
		"Interval for which the gain of saving is worked out, with --jobs.")
	return j
}

func (j *jobFlags) read() (err error) {
	j.RunTimesGiven = j.runTimes == "given"
	switch {
	case !j.RunTimesGiven && j.runTimes != "learned":
		return errors.New("--run-times must be learned or given")
	case j.cmd.Flags().Changed("jobs"):
		j.trace, err = replay.ReadJobsFile(j.path)
	case slices.ContainsFunc([]string{"slots", "job-load", "run-times", "save-every"}, j.cmd.Flags().Changed):
		return errors.New("--slots, --job-load, --run-times and --save-every need --jobs")
	}
	return err
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func describeJobs(f *replay.JobFigures) string {
	return fmt.Sprintf("%s of the lent time ends as finished work. If each job saved every %g minutes, %s would.",
		percent(f.FinishedShare), f.SaveEveryMinutes, percent(f.SavedFinishedShare))
}

func jobTables(f *replay.JobFigures) []table {
	if f == nil {
		return nil
	}
	hours := table{
		Title:  "What became of the lent time, in hours of a slot",
		Header: []string{"Batch work", "Tidegate", "Oldest first"},
	}
	add := func(name string, format func(float64) string, ours, oldestFirst float64) {
		hours.add(name, format(ours), format(oldestFirst))
	}
	add("Share finished", percent, f.FinishedShare, f.OldestFirstFinishedShare)
	add("Hours finished", number, f.FinishedHours, f.OldestFirst.FinishedHours)
	add("Hours lost", number, f.LostHours, f.OldestFirst.LostHours)
	add("Hours idle", number, f.IdleHours, f.OldestFirst.IdleHours)
	add("Hours still running at the end", number, f.RunningHours, f.OldestFirst.RunningHours)
	add("Median wait, in hours", number, f.MedianWaitHours, f.OldestFirst.MedianWaitHours)
	add("95th percentile wait, in hours", number, f.Wait95Hours, f.OldestFirst.Wait95Hours)
	add("Jobs that never started", whole, f.NeverStarted, f.OldestFirst.NeverStarted)

	lengths := table{Title: "Jobs that finish, by length", Header: []string{"Length", "Jobs", "Finish", "Oldest first"}}
	for i, class := range f.ByLength {
		if class.Jobs > 0 {
			lengths.add(class.Length, whole(class.Jobs),
				percent(class.FinishedShare), percent(f.OldestFirst.ByLength[i].FinishedShare))
		}
	}
	return []table{hours, lengths}
}
