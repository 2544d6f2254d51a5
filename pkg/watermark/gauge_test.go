package watermark

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
)

// Each character is a second. Load is H over the high mark, m between the marks, l under the low
// one, or ? unreadable. The result is . calm, X over, or p pressed but not over.
func TestGauge(t *testing.T) {
	spec := &v1alpha1.TideNodePool{}
	spec.Spec.EvictStrategy.Watermark.Cooldown = &metav1.Duration{Duration: 2 * time.Second}
	spec.Spec.EvictStrategy.Watermark.CPUStall = &v1alpha1.StallMarks{High: 80, Low: 60}
	pool := tide.Resolve(spec)
	for name, c := range map[string]struct {
		signal     tide.Signal
		serving    bool
		load, want string
	}{
		"a spike shorter than sustain":    {tide.CPU, true, "HHHmHHHl", "........"},
		"between the marks, calm stays":   {tide.Memory, true, "mmmmmm", "......"},
		"and so does pressure":            {tide.CPU, true, "HHHHmmmmm", "...Xppppp"},
		"cooldown starts again":           {tide.Memory, true, "HHHHllmlll", "...Xppppp."},
		"batch may use all the CPU":       {tide.CPU, false, "HHHHHH", "......"},
		"but not all the memory":          {tide.Memory, false, "HHHHH", "...XX"},
		"a stall counts if it has marks":  {tide.CPUStall, true, "HHHH", "...X"},
		"and not otherwise":               {tide.MemoryStall, true, "HHHH", "...."},
		"a lost signal does not last out": {tide.Memory, true, "HHHH???????????", "...Xpppppppppp."},
	} {
		var g Gauge
		var got string
		for second, level := range c.load {
			load := Load{}
			if percent, read := map[rune]float64{'H': 95, 'm': 75, 'l': 10}[level]; read {
				load[c.signal] = Level{Percent: percent}
			}
			switch report := g.Observe(pool, load, c.serving, time.Unix(int64(second+1), 0)); {
			case report == nil:
				got += "."
			case report.Over():
				got += "X"
			default:
				got += "p"
			}
		}
		if got != c.want {
			t.Errorf("%s: %s gives %s, want %s", name, c.load, got, c.want)
		}
	}
}
