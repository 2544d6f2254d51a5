package watermark

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadConfig(t *testing.T) {
	for content, want := range map[string]string{
		"":                           "1s 10 <nil>",
		"\ufeffreportedPods: 3\r\n":  "1s 3 <nil>",
		"SampleInterval: 2s":         "2s 10 <nil>",
		"sampleInterval: 1m":         "must be from 200ms to 5s",
		"reportedPods: 0":            "must be from 1 to 50",
		"sampleIntervall: 1s":        "sampleIntervall",
		strings.Repeat("#", 1<<16+1): "larger than 64 KiB",
	} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		write(t, path, "%s", content)
		config, err := ReadConfig(path)
		if got := fmt.Sprint(config.SampleInterval.Duration, config.ReportedPods, err); !strings.Contains(got, want) {
			t.Errorf("%.40q gives %q, want %q", content, got, want)
		}
	}
}
