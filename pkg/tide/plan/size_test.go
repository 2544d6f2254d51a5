package plan_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tidegate.dev/tidegate/pkg/tide/plan"
)

func TestSurplusFloorIsTheRecentPeak(t *testing.T) {
	const window = 7
	lendAfter, start := window*time.Minute, time.Unix(0, 0)
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var s plan.Surplus
		var wanted []int
		for minute := range 100 {
			now := start.Add(time.Duration(minute) * time.Minute)
			if floor := s.Floor(lendAfter, now); minute < window {
				if floor < 1000 {
					t.Fatalf("seed %d: after %d minutes, nodes above %d may be lent", seed, minute, floor)
				}
			} else if want := slices.Max(wanted[minute-window:]); floor != want {
				t.Fatalf("seed %d: the floor after %v is %d, want %d", seed, wanted, floor, want)
			}
			wanted = append(wanted, random.IntN(20))
			s = s.Observe(wanted[minute], lendAfter, now)
		}
	}
}
