package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/act"
	"tidegate.dev/tidegate/pkg/tide/forecast"
	"tidegate.dev/tidegate/pkg/tide/plan"
)

const (
	// saveEvery is the most history that a crash loses.
	saveEvery = 5 * time.Minute
	// loadTimeout is short, because a reclaim may be waiting behind the read.
	loadTimeout = time.Second
)

// forecaster feeds a pool's model, and keeps its history in a ConfigMap.
type forecaster struct {
	// model is nil while the history cannot be read. That history is then never overwritten.
	model   *forecast.Model
	err     error
	tried   time.Time
	lead    time.Duration
	zone    string
	outlook forecast.Outlook

	// peak is the highest load so far in the minute, and load the last.
	minute     time.Time
	peak, load float64
	// A history that ends on lastSaved implies every later minute of that load, so a steady pool writes nothing.
	lastSaved float32
	changed   bool
	saved     time.Time
}

func (r *reconciler) forecasts(ctx context.Context, pools tide.Pools, now time.Time) map[string]plan.Forecast {
	forecasts := map[string]plan.Forecast{}
	for _, pool := range pools {
		memory := r.pools[pool.Name]
		if !pool.Forecast.Enabled {
			memory.forecaster = nil
			forecastError.DeleteLabelValues(pool.Name)
			continue
		}
		f := cmp.Or(memory.forecaster, &forecaster{lastSaved: -1})
		memory.forecaster = f
		if f.model == nil && now.Sub(f.tried) >= time.Minute {
			f.model, f.err = r.loadHistory(ctx, pool)
			f.tried, f.lead, f.zone = now, pool.Lead(), pool.Forecast.TimeZone
		}
		if f.model != nil {
			forecasts[pool.Name] = f.predict(pool, now)
			forecastError.WithLabelValues(pool.Name).Set(f.outlook.Miss)
		}
	}
	return forecasts
}

func (r *reconciler) loadHistory(ctx context.Context, pool *tide.Pool) (*forecast.Model, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	stored, err := r.histories.Get(ctx, forecast.ConfigMapName(pool.Name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return forecast.New(pool.Lead(), pool.ForecastZone), nil
	} else if err != nil {
		return nil, err
	}
	history, err := forecast.ParseHistory([]byte(stored.Data[forecast.ConfigMapKey]))
	if err != nil {
		return nil, fmt.Errorf("%w; delete ConfigMap %s/%s to start afresh", err, stored.Namespace, stored.Name)
	}
	return forecast.Restore(pool.Lead(), pool.ForecastZone, history), nil
}

func (f *forecaster) predict(pool *tide.Pool, now time.Time) plan.Forecast {
	if f.lead != pool.Lead() || f.zone != pool.Forecast.TimeZone {
		f.model = forecast.Restore(pool.Lead(), pool.ForecastZone, f.model.History())
		f.lead, f.zone = pool.Lead(), pool.Forecast.TimeZone
	}
	if minute := now.Truncate(time.Minute); minute.After(f.minute) {
		if !f.minute.IsZero() {
			f.model.Observe(f.minute, f.peak)
			f.changed = f.changed || float32(f.peak) != f.lastSaved
		}
		f.model.Skip(minute)
		f.minute, f.peak = minute, f.load
	}
	f.outlook = f.model.Outlook(pool.Confidence())
	return plan.Forecast{
		Outlook: f.outlook,
		Peak:    func(from, to time.Time) float64 { return f.model.Peak(from, to, pool.Confidence()) },
	}
}

// learn records the load that a plan measured, and returns when the next minute begins.
func (r *reconciler) learn(ctx context.Context, pools tide.Pools, p plan.Plan, now time.Time) (next time.Time) {
	for _, pool := range pools {
		f := r.pools[pool.Name].forecaster
		if f == nil {
			continue
		}
		next = now.Truncate(time.Minute).Add(time.Minute)
		f.load = p.Pools[pool.Name].Load
		f.peak = max(f.peak, f.load)
		if !f.changed || now.Sub(f.saved) < saveEvery || pool.Deleting() || f.model.Empty() {
			continue
		}
		history := f.model.History()
		f.saved, f.err = now, r.saveHistory(ctx, pool, history)
		if f.err != nil {
			r.recorder.Eventf(pool.Object, nil, corev1.EventTypeWarning, "HistoryNotSaved", "Forecast", cutNote, f.err.Error())
			continue
		}
		f.changed, f.lastSaved = false, history.Loads[len(history.Loads)-1]
	}
	return next
}

func (r *reconciler) saveHistory(ctx context.Context, pool *tide.Pool, history forecast.History) error {
	ctx, cancel := context.WithTimeout(ctx, act.CallTimeout)
	defer cancel()
	raw, err := json.Marshal(history)
	if err == nil {
		owner := metav1apply.OwnerReference().
			WithAPIVersion(v1alpha1.GroupVersion.String()).
			WithKind("TideNodePool").
			WithName(pool.Name).
			WithUID(pool.Object.UID)
		stored := corev1apply.ConfigMap(forecast.ConfigMapName(pool.Name), "").
			WithOwnerReferences(owner).
			WithData(map[string]string{forecast.ConfigMapKey: string(raw)})
		stored.Namespace = nil // the client's
		_, err = r.histories.Apply(ctx, stored, metav1.ApplyOptions{FieldManager: "tidegate-controller", Force: true})
	}
	if err != nil {
		return fmt.Errorf("the history was not saved: %w", err)
	}
	return nil
}

func (f *forecaster) status() *v1alpha1.ForecastStatus {
	if f.model == nil {
		return &v1alpha1.ForecastStatus{
			State:   v1alpha1.ForecastUnavailable,
			Message: fmt.Sprintf("Standing aside: %.900v", f.err),
		}
	}
	s := f.outlook.Status()
	if f.err != nil {
		s.Message = fmt.Sprintf("%s, but %.900v", s.Message, f.err)
	}
	return &s
}
