package store

import (
	"maps"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"tidegate.dev/tidegate/pkg/tide"
)

// SetDevices counts DRA devices as a resource of the nodes that have them, and of the pods that they are reserved for.
// A pod that has a share of a device, or a partition, counts as that fraction.
func (s *Store) SetDevices(slices []*resourcev1.ResourceSlice, claims []*resourcev1.ResourceClaim) {
	catalog := newCatalog(slices)
	byPod := map[types.UID]tide.Resources{}
	for _, claim := range claims {
		for _, user := range claim.Status.ReservedFor {
			byPod[user.UID] = byPod[user.UID].Plus(catalog.usedBy(claim).DividedBy(len(claim.Status.ReservedFor)))
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	podsChanged := !maps.EqualFunc(s.podDevices, byPod, tide.Resources.Equal)
	for name, entry := range s.nodes {
		if !s.nodeDevices[name].Equal(catalog.byNode[name]) {
			entry.digest = nil
		}
		if !podsChanged {
			continue
		}
		for uid, pod := range entry.pods {
			if !s.podDevices[uid].Equal(byPod[uid]) {
				entry.digest, pod.digest = nil, nil
			}
		}
	}
	s.nodeDevices, s.podDevices = catalog.byNode, byPod
}

// entry names a device, or a counter set, which stands for the one real device that partitions are cut from.
type entry struct{ driver, pool, name string }

type catalog struct {
	devices     map[entry]*resourcev1.Device
	counterSets map[entry]map[string]resourcev1.Counter
	byNode      map[string]tide.Resources
}

func newCatalog(slices []*resourcev1.ResourceSlice) *catalog {
	c := &catalog{
		devices: map[entry]*resourcev1.Device{}, counterSets: map[entry]map[string]resourcev1.Counter{},
		byNode: map[string]tide.Resources{},
	}
	counted := sets.New[entry]()
	for _, slice := range slices {
		spec := &slice.Spec
		for _, set := range spec.SharedCounters {
			c.counterSets[entry{spec.Driver, spec.Pool.Name, set.Name}] = set.Counters
		}
		for i := range spec.Devices {
			device := &spec.Devices[i]
			whole := entry{spec.Driver, spec.Pool.Name, device.Name}
			c.devices[whole] = device
			if len(device.ConsumesCounters) > 0 {
				whole.name = device.ConsumesCounters[0].CounterSet
			}
			node := ptr.Deref(spec.NodeName, ptr.Deref(device.NodeName, ""))
			if node != "" && !counted.Has(whole) {
				counted.Insert(whole)
				c.byNode[node] = c.byNode[node].Plus(devices(spec.Driver, 1))
			}
		}
	}
	return c
}

func devices(driver string, count float64) tide.Resources {
	return tide.Amount{Name: tide.DeviceResource(driver), Value: count}.Resources()
}

func (c *catalog) usedBy(claim *resourcev1.ResourceClaim) tide.Resources {
	var used tide.Resources
	for _, result := range ptr.Deref(claim.Status.Allocation, resourcev1.AllocationResult{}).Devices.Results {
		device := c.devices[entry{result.Driver, result.Pool, result.Device}]
		if device != nil && !ptr.Deref(result.AdminAccess, false) {
			used = used.Plus(devices(result.Driver, c.partition(result, device)*shareOf(result, device)))
		}
	}
	return used
}

// partition is how much of a real device this one is.
func (c *catalog) partition(result resourcev1.DeviceRequestAllocationResult, device *resourcev1.Device) float64 {
	if len(device.ConsumesCounters) == 0 {
		return 1
	}
	var part float64
	consumed := device.ConsumesCounters[0]
	for name, all := range c.counterSets[entry{result.Driver, result.Pool, consumed.CounterSet}] {
		if used := consumed.Counters[name].Value; !all.Value.IsZero() {
			part = max(part, used.AsApproximateFloat64()/all.Value.AsApproximateFloat64())
		}
	}
	return part
}

// shareOf is how much of the device the allocation takes.
func shareOf(result resourcev1.DeviceRequestAllocationResult, device *resourcev1.Device) float64 {
	if result.ShareID == nil {
		return 1
	}
	var part float64
	for name, used := range result.ConsumedCapacity {
		if all := device.Capacity[name].Value; !all.IsZero() {
			part = max(part, used.AsApproximateFloat64()/all.AsApproximateFloat64())
		}
	}
	return part
}
