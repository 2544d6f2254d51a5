package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/test/rig"
)

// lendWithNotice leaves one node free as headroom, and fills three with a batch pod each.
func lendWithNotice(r *rig.Rig, notice time.Duration) {
	r.AddNodes(4, 16)
	r.AddPool("0", "0", func(s *v1alpha1.TideNodePoolSpec) {
		s.Tide.Headroom, s.Tide.Notice = new(intstr.FromInt32(1)), &metav1.Duration{Duration: notice}
	})
	r.AwaitSides(1, 3)
	r.Deploy(3, r.Offline("batch", "16"))
	r.AwaitReady("batch", 3)
}

func awaitNoticed(r *rig.Rig, n int) (pods []corev1.Pod) {
	r.T.Helper()
	rig.Await(r, "running pods under notice", n, func() int {
		pods = r.Pods("batch", tide.Ready, func(pod *corev1.Pod) bool { return tide.ReclaimAt(pod) != "" })
		return len(pods)
	})
	return pods
}

func TestBatchHasItsFullNoticeAcrossARestart(t *testing.T) {
	const notice = 10 * time.Second
	r := alone(t)
	lendWithNotice(r, notice)
	web, batch, start := r.Follow("web"), r.Follow("batch"), time.Now()
	r.Deploy(1, r.Online("web", "16"))
	r.AwaitReady("web", 1)
	rig.Equal(r, "service pods that had to wait", 0, web.Seen().Refused)

	pod := awaitNoticed(r, 1)[0]
	r.Contains(r.AwaitEvent(pod.Name, "ReclaimNotice"), tide.ReclaimAt(&pod))
	r.Must(r.Controller.Restart())
	r.AwaitSides(2, 2)
	at, err := time.Parse(time.RFC3339, tide.ReclaimAt(&pod))
	r.Must(err)
	stopped := batch.Seen().Stopped
	rig.Equal(r, "batch pods stopped", 1, len(stopped))
	rig.Equal(r, "its time", tide.ReclaimAt(&pod), tide.ReclaimAt(stopped[pod.UID]))
	if evicted := tide.TerminatingSince(stopped[pod.UID], start); at.Sub(start) < notice || evicted.Before(at) {
		t.Errorf("the load rose at %s; the pod was promised %s, and evicted at %s", start, at, evicted)
	}
}

func TestANoticeIsCalledOffAndKeepsNoServiceWaiting(t *testing.T) {
	r := shared(t)
	lendWithNotice(r, time.Hour)
	batch := r.Follow("batch")
	service := r.Deploy(1, r.Online("web", "16"))
	pod := awaitNoticed(r, 1)[0]
	r.Contains(r.Tide("explain", "pod", pod.Name), tide.ReclaimAt(&pod))
	r.Contains(r.Tide("explain", "node", pod.Spec.NodeName), tide.ReclaimAt(&pod))
	r.Until("the status has the notice", func() bool { return len(r.Pool().Status.Notices) == 1 })
	r.Contains(r.Tide("status", r.Name), pod.Spec.NodeName+" is reclaimed at")
	taints := func() int { return len(rig.Get[corev1.Node](r, pod.Spec.NodeName).Spec.Taints) }
	rig.Equal(r, "taints under notice", 2, taints())

	t.Log("the load falls again")
	r.Scale(service, 0)
	awaitNoticed(r, 0)
	rig.Await(r, "taints", 1, taints)
	rig.Equal(r, "batch pods stopped", 0, len(batch.Seen().Stopped))

	t.Log("a surge takes the node under notice first, and then another at once")
	r.Scale(service, 1)
	pod = awaitNoticed(r, 1)[0]
	r.Scale(service, 2)
	r.AwaitReady("web", 2)
	stopped := batch.Seen().Stopped
	rig.Equal(r, "the pod under notice alone was stopped", true, len(stopped) == 1 && stopped[pod.UID] != nil)
	r.Scale(service, 4)
	r.AwaitReady("web", 4)
}

// The example's script is run here, with files in place of its volumes. make test-nodes runs it on a kubelet.
func TestTheTrainingExampleSavesOnNoticeAndResumes(t *testing.T) {
	t.Parallel()
	command := rig.Example[batchv1.Job](t, "gpu.yaml").Spec.Template.Spec.Containers[0].Command
	notice, checkpoint := filepath.Join(t.TempDir(), "notice"), filepath.Join(t.TempDir(), "step")
	train := func(steps string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Env = append(os.Environ(), "STEPS="+steps, "STEP_SECONDS=0.01", "NOTICE="+notice, "CHECKPOINT="+checkpoint)
		return cmd
	}
	r := &rig.Rig{T: t}
	first := train("1000000")
	r.Must(first.Start())
	r.Must(os.WriteFile(notice, []byte("2027-01-01T00:00:00Z"), 0o600))
	saved := func() string {
		raw, _ := os.ReadFile(checkpoint)
		return strings.TrimSpace(string(raw))
	}
	r.Until("it has saved", func() bool { return saved() != "" })
	r.Must(first.Process.Signal(syscall.SIGTERM))
	if first.Wait() == nil {
		t.Error("it exited 0 on SIGTERM")
	}
	step := saved()
	out, err := train(step).Output()
	r.Must(err)
	rig.Equal(r, "the second run", "starting after step "+step+"\nfinished\n", string(out))
}
