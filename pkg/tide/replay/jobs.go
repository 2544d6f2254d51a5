package replay

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/forecast"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

// The limits of a simulation of jobs.
const (
	MaxJobNodes = 1000
	maxSlots    = 128
	// maxJobsPlayed counts each replay of the trace.
	maxJobsPlayed = 5_000_000
)

// JobOptions say how a job trace is played on the lent nodes.
type JobOptions struct {
	// Slots is a node's size. A wider job is cut to that.
	Slots int
	// Load is the work that is offered, as a multiple of the lent time. At 0, the jobs come at the trace's own times.
	Load float64
	// RunTimesGiven has every job say how long it runs. Otherwise that is learned.
	RunTimesGiven bool
	// SaveEvery is the interval for which the gain of saving is worked out.
	SaveEvery time.Duration
}

// JobFigures tell what became of the lent time after the warm-up. Shares run from 0 to 1, and hours are those of a slot.
type JobFigures struct {
	// The shares leave out the hours that were still running at the end.
	FinishedShare            float64 `json:"finishedShare"`
	OldestFirstFinishedShare float64 `json:"oldestFirstFinishedShare"`
	SavedFinishedShare       float64 `json:"savedFinishedShare"`
	SaveEveryMinutes         float64 `json:"saveEveryMinutes"`
	Outcome
	OldestFirst Outcome `json:"oldestFirst"`
}

// Outcome is that of one way to order the jobs.
type Outcome struct {
	LentHours     float64 `json:"lentHours"`
	FinishedHours float64 `json:"finishedHours"`
	LostHours     float64 `json:"lostHours"`
	IdleHours     float64 `json:"idleHours"`
	RunningHours  float64 `json:"runningHours"`
	// The waits are from submission to first start, of the jobs that started after the warm-up.
	MedianWaitHours float64 `json:"medianWaitHours"`
	Wait95Hours     float64 `json:"wait95Hours"`
	// NeverStarted counts the jobs that were still waiting for that at the end.
	NeverStarted float64                   `json:"neverStarted"`
	ByLength     [len(lengths)]LengthClass `json:"byLength"`
}

// LengthClass counts all the jobs of about one length, those of the warm-up too.
type LengthClass struct {
	Length        string  `json:"length"`
	Jobs          float64 `json:"jobs"`
	FinishedShare float64 `json:"finishedShare"`
}

var lengths = [...]struct {
	name  string
	below time.Duration
}{
	{"under 1 h", time.Hour},
	{"1 to 4 h", 4 * time.Hour},
	{"4 to 8 h", 8 * time.Hour},
	{"8 to 24 h", 24 * time.Hour},
	{"longer", math.MaxInt64},
}

func lengthClassOf(runTime time.Duration) (class int) {
	for runTime >= lengths[class].below {
		class++
	}
	return class
}

// startingPoints is from how many of its jobs a trace is played. The figures are their mean.
const startingPoints = 3

func (o JobOptions) check(nodes int) error {
	switch {
	case nodes > MaxJobNodes:
		return fmt.Errorf("--jobs plays at most %d nodes, and these are %d", MaxJobNodes, nodes)
	case o.Slots < 1 || o.Slots > maxSlots:
		return fmt.Errorf("--slots must be from 1 to %d", maxSlots)
	case !(o.Load >= 0 && o.Load <= 100):
		return errors.New("--job-load must be from 0 to 100")
	case o.SaveEvery < time.Second:
		return errors.New("--save-every must be at least 1s")
	}
	return nil
}

// SimulateJobs plays the jobs on the nodes that a run of Simulate has lent, with the rules of package batch. It also plays
// them oldest first, and as if each saved its work.
func SimulateJobs(trace Trace, o Options, rows []Row, jobs []Job, jo JobOptions) (JobFigures, error) {
	s, err := newSimulator(trace, o)
	if err = cmp.Or(err, jo.check(o.Nodes)); err != nil {
		return JobFigures{}, err
	}
	arriving := newSubmissions(jobs, rows, jo)
	if count := arriving.within(time.Duration(len(rows)) * time.Minute); count > maxJobsPlayed {
		return JobFigures{}, fmt.Errorf(
			"that is %.0f jobs to play, and the limit is %d; use fewer nodes or a lower --job-load", count, maxJobsPlayed)
	}
	expected := s.expectReclaims(o.Pool, rows)
	_, reserve := o.Pool.Reserves(o.Nodes)

	policies := []policy{
		{given: jo.RunTimesGiven},
		{oldestFirst: true},
		{given: jo.RunTimesGiven, savesEvery: jo.SaveEvery},
	}
	outcomes := make([][startingPoints]Outcome, len(policies))
	var plays errgroup.Group
	plays.SetLimit(runtime.GOMAXPROCS(0))
	for i, policy := range policies {
		for start := range startingPoints {
			plays.Go(func() error {
				p := newPlay(policy, o.Nodes, reserve, jo.Slots, rows[s.warmUp].Time)
				outcomes[i][start] = p.run(rows, expected, arriving.from(start*len(jobs)/startingPoints))
				return nil
			})
		}
	}
	err = plays.Wait()
	ours, oldestFirst := mean(outcomes[0][:]), mean(outcomes[1][:])
	return JobFigures{
		FinishedShare: ours.finishedShare(), OldestFirstFinishedShare: oldestFirst.finishedShare(),
		SavedFinishedShare: mean(outcomes[2][:]).finishedShare(), SaveEveryMinutes: jo.SaveEvery.Minutes(),
		Outcome: ours, OldestFirst: oldestFirst,
	}, err
}

func (o Outcome) finishedShare() float64 {
	if o.FinishedHours == 0 {
		return 0
	}
	return o.FinishedHours / (o.LentHours - o.RunningHours)
}

func mean(outcomes []Outcome) (m Outcome) {
	figures := func(o *Outcome) []*float64 {
		all := []*float64{
			&o.LentHours, &o.FinishedHours, &o.LostHours, &o.IdleHours, &o.RunningHours,
			&o.MedianWaitHours, &o.Wait95Hours, &o.NeverStarted,
		}
		for i := range o.ByLength {
			o.ByLength[i].Length = lengths[i].name
			all = append(all, &o.ByLength[i].Jobs, &o.ByLength[i].FinishedShare)
		}
		return all
	}
	sums := figures(&m)
	for _, o := range outcomes {
		for i, figure := range figures(&o) {
			*sums[i] += *figure / float64(len(outcomes))
		}
	}
	return m
}

// expectReclaims returns what the pool would announce after each minute. Nil is no news.
func (s *simulator) expectReclaims(given *tide.Pool, rows []Row) [][]v1alpha1.ExpectedReclaim {
	pool := s.pool
	pool.Windows = given.Windows
	_, reserve := pool.Reserves(s.nodes)
	model, ahead := forecast.New(pool.Lead(), pool.ForecastZone), plan.Ahead{Pool: &pool, Members: s.nodes}
	ahead.Forecast.Peak = func(from, to time.Time) float64 { return model.Peak(from, to, pool.Confidence()) }
	expected := make([][]v1alpha1.ExpectedReclaim, len(rows))
	for t, row := range rows {
		if pool.Forecast.Enabled {
			model.Observe(row.Time, s.loads[t])
			ahead.Forecast.Outlook = model.Outlook(pool.Confidence())
		}
		ahead.Peaks = ahead.Peaks.Observe(row.Wanted, row.Time)
		if t == 0 || row.Lent != rows[t-1].Lent || row.Time.Truncate(plan.HorizonStep).Equal(row.Time) {
			expected[t] = append([]v1alpha1.ExpectedReclaim{}, ahead.Reclaims(s.nodes-row.Lent, row.Lent-reserve, row.Time)...)
		}
	}
	return expected
}
