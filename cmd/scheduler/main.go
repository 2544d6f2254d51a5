// Command scheduler is kube-scheduler with Tidegate's plugins.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"

	"tidegate.dev/tidegate/internal/schedulerapp"
)

func main() { os.Exit(cli.Run(schedulerapp.NewCommand())) }
