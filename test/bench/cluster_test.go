package bench

import (
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tidegate.dev/tidegate/api/v1alpha1"
	"tidegate.dev/tidegate/internal/inventory"
	"tidegate.dev/tidegate/pkg/tide"
	"tidegate.dev/tidegate/pkg/tide/tidetest"
	"tidegate.dev/tidegate/test/rig"
)

// runningPod is about what a Deployment and a kubelet leave in etcd, but for managedFields.
const runningPod = `
apiVersion: v1
kind: Pod
metadata: {annotations: {prometheus.io/scrape: "true"}}
spec:
  serviceAccountName: default
  containers:
    - name: main
      image: example.com/team/app:v1.2.3
      args: [--config=/etc/app/config.yaml]
      env: [{name: MODE, value: production}, {name: REGION, value: west}]
      ports: [{name: http, containerPort: 8080}]
      readinessProbe: {httpGet: {path: /ready, port: http}}
      resources: {requests: &size {cpu: "1", memory: 1Gi}, limits: {memory: 1Gi}}
      volumeMounts: [{name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
  volumes: [{name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}]
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
status:
  phase: Running
  qosClass: Burstable
  hostIP: 192.0.2.1
  podIP: 192.0.2.2
  startTime: &start "2026-01-01T00:00:00Z"
  conditions:
    - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: *start}
    - {type: Initialized, status: "True", lastTransitionTime: *start}
    - {type: Ready, status: "True", lastTransitionTime: *start}
    - {type: ContainersReady, status: "True", lastTransitionTime: *start}
    - {type: PodScheduled, status: "True", lastTransitionTime: *start}
  containerStatuses:
    - {name: main, ready: true, image: example.com/team/app:v1.2.3, state: {running: {startedAt: *start}},
       allocatedResources: *size, resources: {requests: *size, limits: {memory: 1Gi}}}
`

const (
	podsPerNode, nodeCPUs = 30, 48
	nightPool             = "night"
	batchNamespace        = "batch"
)

// nightCluster has 30 pods for each node. A twenty-fifth of its nodes are lent to Indexed Jobs, which have two more
// pods queued for each node of the cluster. The others are 40% full with two services for each node, in the sizes of
// contestServices. Of those, a third spread over zones or avoid their own nodes, a quarter are StatefulSets, and
// half have a budget. The Jobs have a namespace of their own.
type nightCluster struct {
	inventory.Inventory
	namespace string
	nodes     []*corev1.Node
	lent      int
	pod       corev1.Pod
}

func newNightCluster(namespace string, nodes int) *nightCluster {
	c := &nightCluster{namespace: namespace, nodes: tidetest.Nodes(nightPool, nodes, nodeCPUs), lent: nodes / 25}
	utilruntime.Must(yaml.Unmarshal([]byte(runningPod), &c.pod))
	for i, node := range c.nodes {
		rig.InZones("a", "b", "c")(i, node)
		if i >= nodes-c.lent {
			node.Labels[v1alpha1.LabelNodeType] = string(tide.OfflineSide)
		}
		c.add(node)
	}
	online, placed := c.nodes[:nodes-c.lent], 0
	for i := range 2 * nodes {
		size := 3 + i%4
		switch share := i * 37 % 100; {
		case share < 29:
			size = 1
		case share < 61:
			size = 2
		case share >= 87:
			size = 45 + i*7%101
		}
		template, owner := c.addService(i, size)
		for ordinal := range size {
			c.addPod(template, owner, ordinal, online[placed%len(online)].Name)
			placed++
		}
	}
	for i := range c.lent*podsPerNode + 2*nodes {
		job, node := metav1.ObjectMeta{Name: fmt.Sprint("job-", i/100)}, ""
		if i < c.lent*podsPerNode {
			node = c.nodes[len(online)+i/podsPerNode].Name
		}
		job.UID = types.UID(job.Name)
		c.addPod(tidetest.OfflinePod(job.Name, "1600m"),
			metav1.NewControllerRef(&job, batchv1.SchemeGroupVersion.WithKind("Job")), i%100, node)
	}
	return c
}

func (c *nightCluster) add(obj client.Object) {
	obj.SetUID(types.UID(obj.GetName()))
	if _, isNode := obj.(*corev1.Node); !isNode {
		obj.SetNamespace(c.namespace)
	}
	c.Objects = append(c.Objects, obj)
}

func (c *nightCluster) addService(i, size int) (corev1.PodTemplateSpec, *metav1.OwnerReference) {
	name, replicas := fmt.Sprint("service-", i), int32(size)
	template := tidetest.OnlinePod(name, fmt.Sprint(250*(1+i/7%4), "m"))
	self := &metav1.LabelSelector{MatchLabels: template.Labels}
	switch i / 4 % 6 {
	case 0:
		template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: self,
		}}
	case 1:
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: self}}
		template.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
		}
	}
	stateful := i%4 == 0 && size > 1
	if i/3%2 == 0 && size > 1 {
		c.add(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: name + "-budget"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: self, MaxUnavailable: new(intstr.FromInt32(1))},
			Status: policyv1.PodDisruptionBudgetStatus{
				ExpectedPods: replicas, CurrentHealthy: replicas, DesiredHealthy: replicas - 1, DisruptionsAllowed: 1,
			},
		})
	}
	if stateful {
		sts := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
		sts.Spec = appsv1.StatefulSetSpec{Replicas: &replicas, Selector: self, Template: template}
		c.add(sts)
		return template, metav1.NewControllerRef(sts, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
	}
	d := tidetest.Deployment("", replicas, template)
	c.add(d)
	rs := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: name + "-5d4f8c7b9"}}
	rs.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment")),
	}
	rs.Spec = appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: self, Template: template}
	c.add(rs)
	return template, metav1.NewControllerRef(rs, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
}

func (c *nightCluster) addPod(template corev1.PodTemplateSpec, owner *metav1.OwnerReference, ordinal int, node string) {
	pod := c.pod.DeepCopy()
	pod.Name, pod.OwnerReferences = fmt.Sprint(owner.Name, "-", ordinal), []metav1.OwnerReference{*owner}
	pod.Labels = labels.Merge(template.Labels, map[string]labels.Set{
		"StatefulSet": {appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(ordinal)},
		"Job":         {batchv1.JobCompletionIndexAnnotation: strconv.Itoa(ordinal)},
	}[owner.Kind])
	pod.Spec.NodeName, pod.Spec.SchedulerName = node, template.Spec.SchedulerName
	pod.Spec.Affinity, pod.Spec.TopologySpreadConstraints = template.Spec.Affinity, template.Spec.TopologySpreadConstraints
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, template.Spec.Tolerations...)
	status := &pod.Status.ContainerStatuses[0]
	for _, requests := range []corev1.ResourceList{
		pod.Spec.Containers[0].Resources.Requests, status.Resources.Requests, status.AllocatedResources,
	} {
		requests[corev1.ResourceCPU] = *template.Spec.Containers[0].Resources.Requests.Cpu()
	}
	// No two pods started in the same second, so they cannot share their times.
	pod.Status.StartTime.Time = pod.Status.StartTime.Add(time.Duration(len(c.Objects)) * time.Second)
	for i := range pod.Status.Conditions {
		pod.Status.Conditions[i].LastTransitionTime = *pod.Status.StartTime
	}
	if node == "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: unschedulable}
	}
	c.add(pod)
	if owner.Kind == "Job" {
		pod.Namespace = batchNamespace
	}
}

var unschedulable = []corev1.PodCondition{
	{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
}

// poolAtNight would lend about half the nodes.
func poolAtNight() *v1alpha1.TideNodePool {
	pool := tidetest.Pool(nightPool, "10%", "0")
	pool.Spec.Tide.Headroom, pool.Spec.Tide.MoveLoneReplicas = new(intstr.FromString("10%")), true
	return pool
}
