package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/replay"
)

// percentage is a flag's value. It needs its sign, since 0.1 could as well be a fraction.
type percentage float64

func (*percentage) Type() string { return "percentage" }

func (p *percentage) String() string {
	if *p == 0 {
		return ""
	}
	return fmt.Sprintf("%g%%", float64(*p))
}

func (p *percentage) Set(text string) error {
	digits, signed := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !signed || err != nil || !(value >= 0 && value <= 100) {
		return errors.New("must be a percentage from 0% to 100%, with its sign, such as 0.1%")
	}
	*p = percentage(value)
	return nil
}

// tune returns the simulation of the pool that does best within the target.
func (a *app) tune(trace replay.Trace, o replay.Options, jobs *jobFlags, target float64) (simulation, error) {
	tuning, err := replay.Tune(trace, o, target)
	if err != nil {
		return simulation{}, err
	}
	if !tuning.Met {
		a.warnf("%s", verdictOf(&tuning))
	}
	given := o.Pool.Object
	pool := &v1alpha1.TideNodePool{
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(given.Name, "main"), Labels: given.Labels, Annotations: given.Annotations},
		Spec:       *given.Spec.DeepCopy(),
	}
	pool.SetGroupVersionKind(poolKind)
	delete(pool.Annotations, corev1.LastAppliedConfigAnnotation)
	if given.Name == "" && len(given.Spec.NodeConfigs.NodeSelector) == 0 {
		pool.Spec.NodeConfigs.NodeSelector = map[string]string{"pool": "main"}
	}
	tuning.Best.ApplyTo(&pool.Spec.Tide)
	o.Pool = tide.Resolve(pool)
	s, err := simulate(trace, o, jobs)
	s.Tuning, s.Manifest = &tuning, pool
	return s, err
}

func verdictOf(t *replay.Tuning) string {
	if t.Met {
		return fmt.Sprintf("Of the %d settings tried, this lends most while it leaves at most %g%% waiting.", len(t.Tried),
			t.Target)
	}
	return fmt.Sprintf("None of the %d settings tried leaves at most %g%% waiting. This is the nearest.", len(t.Tried),
		t.Target)
}

func describeSetting(s replay.Setting) string {
	headroom := "headroom " + s.Headroom.String()
	switch {
	case s.ReplacesHeadroom:
		headroom = fmt.Sprintf("a forecast at confidence %d", s.Confidence)
	case s.Confidence > 0:
		headroom += fmt.Sprintf(" under a forecast at confidence %d", s.Confidence)
	}
	return fmt.Sprintf("%s, lendAfter %dm", headroom, s.LendAfterMinutes)
}

func describeFigures(f replay.Figures) string {
	return fmt.Sprintf("%.1f%% lent, %.3f%% waiting, %.0f nodes reclaimed a day", f.LentPercent, f.WaitingPercent,
		f.ReclaimedPerDay)
}

// writeTunedPool writes a manifest that can be applied as it is, with its figures as comments.
func writeTunedPool(out io.Writer, s simulation, peak float64) error {
	manifest, err := yaml.Marshal(s.Manifest)
	if err != nil {
		return err
	}
	flags := fmt.Sprintf("--nodes=%d --warmup=%dm --reclaim-delay=%dm", s.Nodes, s.WarmUpMinutes, s.ReclaimDelayMinutes)
	if peak != 0 {
		flags += fmt.Sprintf(" --peak=%g", peak)
	}
	t, figures := s.Tuning, describeFigures(s.Pool)
	if s.Jobs != nil {
		figures += "\n#   " + describeJobs(s.Jobs)
	}
	_, err = fmt.Fprintf(out, `# %s
# On the whole trace, with %s:
#   %s
# A choice made on the days before %s would have been %s:
#   on those earlier days: %s
#   on the later days:     %s
%s`, verdictOf(t), flags, figures, t.Split.UTC().Format("2006-01-02 15:04 MST"), describeSetting(t.Early.Setting),
		describeFigures(t.Early.Earlier), describeFigures(t.Early.Later), manifest)
	return err
}
