package watermark

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const maxConfigBytes = 64 << 10

// Config is the agent's file. The marks themselves are in the pool.
type Config struct {
	// SampleInterval is the time between samples, from 200ms to 5s.
	SampleInterval metav1.Duration `json:"sampleInterval"`
	// ReportedPods is how many offline pods a report lists for each resource, from 1 to 50.
	ReportedPods int `json:"reportedPods"`
}

// DefaultConfig holds where the file is silent.
func DefaultConfig() Config {
	return Config{SampleInterval: metav1.Duration{Duration: time.Second}, ReportedPods: 10}
}

// ReadConfig reads and checks the file.
func ReadConfig(path string) (Config, error) {
	config := DefaultConfig()
	file, err := os.Open(path)
	if err != nil {
		return config, err
	}
	defer file.Close()
	if err := config.read(file); err != nil {
		return config, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func (c *Config) read(file io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxConfigBytes {
		return errors.New("it is larger than 64 KiB")
	}
	if err := yaml.UnmarshalStrict(data, c); err != nil {
		return err
	}
	if d := c.SampleInterval.Duration; d < minInterval || d > 5*time.Second {
		return fmt.Errorf("sampleInterval is %s, and must be from %s to 5s", d, minInterval)
	}
	if c.ReportedPods < 1 || c.ReportedPods > 50 {
		return fmt.Errorf("reportedPods is %d, and must be from 1 to 50", c.ReportedPods)
	}
	return nil
}
