package kubelets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// A node's own processes live in initCgroup, since on v2 a cgroup with children may hold none.
	initCgroup    = "init"
	controlCgroup = "control-plane"

	nodeMemory, controlMemory = 1536 << 20, 3 << 30
)

// hierarchy is one mounted tree of cgroups. On v2 there is only one.
type hierarchy struct {
	// Mount is its folder under cgroupRoot, and Top the cluster's cgroup in it.
	Mount, Top string
	// Controllers is empty for a v2 tree.
	Controllers []string
}

type cgroups []hierarchy

// findCgroups places the cluster beneath the caller's own cgroup in each hierarchy.
func findCgroups() (cgroups, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	own, err := self.Cgroups()
	var all cgroups
	for _, c := range own {
		h := hierarchy{Controllers: c.Controllers, Mount: strings.TrimPrefix(strings.Join(c.Controllers, ","), "name=")}
		if c.HierarchyID == 0 && len(own) > 1 {
			h.Mount = "unified"
		}
		parent := filepath.Join(cgroupRoot, h.Mount, c.Path)
		if _, err := os.Stat(parent); err == nil {
			h.Top = filepath.Join(parent, fmt.Sprint("tidegate-", os.Getpid()))
			all = append(all, h)
		}
	}
	return all, err
}

func (cs cgroups) v2() bool { return len(cs) == 1 && cs[0].Mount == "" }

// file is a controller's file in one of the cluster's cgroups, or "" if no hierarchy has that controller.
func (cs cgroups) file(controller, cgroup, name string) string {
	for _, h := range cs {
		if cs.v2() || slices.Contains(h.Controllers, controller) {
			return filepath.Join(h.Top, cgroup, name)
		}
	}
	return ""
}

func write(path string, value any) error {
	return os.WriteFile(path, fmt.Append(nil, value), 0o600) //nolint:gosec // the kernel names our own cgroup
}

func (cs cgroups) create() error {
	names := []string{"", controlCgroup}
	for _, node := range Nodes {
		names = append(names, node, filepath.Join(node, initCgroup))
	}
	for _, h := range cs {
		for _, name := range names {
			if err := h.create(filepath.Join(h.Top, name)); err != nil {
				return err
			}
		}
	}
	// The whole cluster would otherwise weigh as much as one thread outside it.
	memory, weight, heavy := "memory.limit_in_bytes", "cpu.shares", 4096
	if cs.v2() {
		memory, weight, heavy = "memory.max", "cpu.weight", 400
		if err := cs.delegate(); err != nil {
			return fmt.Errorf("this needs a cgroup of its own, as systemd-run --scope -p Delegate=yes gives: %w", err)
		}
	}
	errs := []error{
		write(cs.file("cpu", "", weight), heavy),
		write(cs.file("memory", controlCgroup, memory), controlMemory),
	}
	for _, node := range Nodes {
		errs = append(errs, write(cs.file("memory", node, memory), nodeMemory),
			write(cs.file("pids", node, "pids.max"), 2000))
	}
	return errors.Join(errs...)
}

// create fills a v1 cpuset, which admits no process while it is empty.
func (h hierarchy) create(dir string) error {
	err := os.Mkdir(dir, 0o755) //nolint:gosec // agents read it
	if err != nil || !slices.Contains(h.Controllers, "cpuset") {
		return err
	}
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Clean(filepath.Join(dir, "..", name)))
		if err == nil {
			err = write(filepath.Join(dir, name), string(inherited))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// delegate hands the v2 controllers down to the nodes. This process must first leave the cgroup that they come from.
func (cs cgroups) delegate() error {
	parent := filepath.Dir(cs[0].Top)
	outside := filepath.Join(parent, "outside")
	return errors.Join(
		os.MkdirAll(outside, 0o750), write(filepath.Join(outside, "cgroup.procs"), 0),
		enableControllers(parent), enableControllers(cs[0].Top))
}

func enableControllers(dir string) error {
	available, err := os.ReadFile(filepath.Clean(filepath.Join(dir, "cgroup.controllers")))
	if err != nil {
		return err
	}
	return write(filepath.Join(dir, "cgroup.subtree_control"), "+"+strings.Join(strings.Fields(string(available)), " +"))
}

// join moves this process.
func (cs cgroups) join(cgroup string) error {
	var errs []error
	for _, h := range cs {
		errs = append(errs, write(filepath.Join(h.Top, cgroup, "cgroup.procs"), 0))
	}
	return errors.Join(errs...)
}

// remove fails while a process is left.
func (cs cgroups) remove() error {
	var errs []error
	for _, h := range cs {
		var dirs []string
		_ = filepath.WalkDir(h.Top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil // what cannot be walked cannot be removed either, and its parent says so
		})
		for _, dir := range slices.Backward(dirs) {
			errs = append(errs, os.Remove(dir))
		}
	}
	return errors.Join(errs...)
}

// mountOwn shows a node only its own cgroups, and moves it into initCgroup.
func (cs cgroups) mountOwn() error {
	if !cs.v2() {
		if err := unix.Mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755"); err != nil {
			return err
		}
	}
	for _, h := range cs {
		dir, kind, options := filepath.Join(cgroupRoot, h.Mount), "cgroup", strings.Join(h.Controllers, ",")
		if len(h.Controllers) == 0 {
			kind = "cgroup2"
		} else if strings.HasPrefix(options, "name=") {
			options = "none," + options
		}
		err := errors.Join(
			os.MkdirAll(dir, 0o750), unix.Mount("cgroup", dir, kind, 0, options),
			write(filepath.Join(dir, initCgroup, "cgroup.procs"), 0))
		if err != nil {
			return fmt.Errorf("mounting %s: %w", dir, err)
		}
		if len(h.Controllers) == 1 {
			continue
		}
		// Controllers that are mounted together are each looked for under their own name.
		for _, name := range h.Controllers {
			if err := os.Symlink(h.Mount, filepath.Join(cgroupRoot, name)); err != nil {
				return err
			}
		}
	}
	if cs.v2() {
		return enableControllers(cgroupRoot)
	}
	return nil
}

// read returns the number after a key in a cgroup's file, or with no key, the first number. It is 0 if there is none.
func read(path, key string) int64 {
	raw, _ := os.ReadFile(filepath.Clean(path))
	words := strings.Fields(string(raw))
	i := slices.Index(words, key) + 1
	if i >= len(words) || i == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseInt(words[i], 10, 64)
	return n
}
