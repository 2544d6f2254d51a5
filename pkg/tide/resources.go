package tide

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources is an amount of each resource. It sizes a pool and rules nodes out cheaply; whether
// a pod fits is for the scheduler's filters to say.
type Resources struct {
	MilliCPU int64 `json:"milliCPU,omitempty"`
	Memory   int64 `json:"memory,omitempty"`
	// Other holds the rest by name, such as GPUs, or is nil. Copies share it, so it is never changed.
	Other []Amount `json:"-"`
}

// Amount is so much of a resource. It is fractional for a part of a shared device.
type Amount struct {
	Name  corev1.ResourceName
	Value float64
}

const deviceSuffix = "/devices"

// DeviceResource is the name under which a DRA driver's devices are counted.
func DeviceResource(driver string) corev1.ResourceName {
	return corev1.ResourceName(driver + deviceSuffix)
}

// ResourcesOf converts a list.
func ResourcesOf(list corev1.ResourceList) Resources {
	r := Resources{MilliCPU: list.Cpu().MilliValue(), Memory: list.Memory().Value()}
	for name, quantity := range list {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !quantity.IsZero() {
			r.Other = append(r.Other, Amount{name, quantity.AsApproximateFloat64()})
		}
	}
	slices.SortFunc(r.Other, byName)
	return r
}

// Resources returns an amount that is neither CPU nor memory as Resources.
func (a Amount) Resources() Resources { return Resources{Other: []Amount{a}} }

func byName(a, b Amount) int { return cmp.Compare(a.Name, b.Name) }

// All yields CPU in cores, memory in bytes, and then the other resources by name.
func (r Resources) All() iter.Seq2[corev1.ResourceName, float64] {
	return func(yield func(corev1.ResourceName, float64) bool) {
		if !yield(corev1.ResourceCPU, float64(r.MilliCPU)/1000) || !yield(corev1.ResourceMemory, float64(r.Memory)) {
			return
		}
		for _, a := range r.Other {
			if !yield(a.Name, a.Value) {
				return
			}
		}
	}
}

// Get is the amount of one resource, in the unit of All.
func (r Resources) Get(name corev1.ResourceName) float64 {
	for have, value := range r.All() {
		if have == name {
			return value
		}
	}
	return 0
}

// Equal reports whether the amounts are the same.
func (r Resources) Equal(o Resources) bool {
	return r.MilliCPU == o.MilliCPU && r.Memory == o.Memory && slices.Equal(r.Other, o.Other)
}

// Plus returns the sum.
func (r Resources) Plus(o Resources) Resources {
	sum := Resources{r.MilliCPU + o.MilliCPU, r.Memory + o.Memory, r.Other}
	if r.Other == nil {
		sum.Other = o.Other
	}
	if r.Other == nil || o.Other == nil {
		return sum
	}
	other := slices.Clone(r.Other)
	for _, a := range o.Other {
		if i, found := slices.BinarySearchFunc(other, a, byName); found {
			other[i].Value += a.Value
		} else {
			other = slices.Insert(other, i, a)
		}
	}
	sum.Other = other
	return sum
}

// Minus returns the difference. A resource that r does not have stays absent.
func (r Resources) Minus(o Resources) Resources {
	difference := Resources{r.MilliCPU - o.MilliCPU, r.Memory - o.Memory, r.Other}
	if r.Other == nil || o.Other == nil {
		return difference
	}
	other := slices.Clone(r.Other)
	for i := range other {
		other[i].Value -= o.Get(other[i].Name)
	}
	difference.Other = other
	return difference
}

// DividedBy divides the amounts.
func (r Resources) DividedBy(divisor int) Resources {
	quotient := Resources{MilliCPU: r.MilliCPU / int64(divisor), Memory: r.Memory / int64(divisor)}
	for _, a := range r.Other {
		quotient = quotient.Plus(Amount{a.Name, a.Value / float64(divisor)}.Resources())
	}
	return quotient
}

// Covers reports whether there may be enough for a request. As in the scheduler, asking for none of a resource
// always succeeds. Only the filters can judge DRA devices, and a resource that r lacks, which DRA may back.
func (r Resources) Covers(request Resources) bool {
	for _, want := range request.Other {
		i, found := slices.BinarySearchFunc(r.Other, want, byName)
		if found && want.Value > max(r.Other[i].Value, 0) && !strings.HasSuffix(string(want.Name), deviceSuffix) {
			return false
		}
	}
	return request.MilliCPU <= max(r.MilliCPU, 0) && request.Memory <= max(r.Memory, 0)
}

// Share is the largest fraction that r makes of any resource of whole.
func (r Resources) Share(whole Resources) float64 {
	share := max(float64(r.MilliCPU)/float64(max(whole.MilliCPU, 1)), float64(r.Memory)/float64(max(whole.Memory, 1)))
	for _, a := range r.Other {
		if all := whole.Get(a.Name); all > 0 {
			share = max(share, a.Value/all)
		}
	}
	return share
}

// List converts back, rounded up to thousandths.
func (r Resources) List() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(r.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(r.Memory, resource.BinarySI),
	}
	for _, a := range r.Other {
		if a.Value == math.Trunc(a.Value) {
			list[a.Name] = *resource.NewQuantity(int64(a.Value), resource.DecimalSI)
		} else {
			list[a.Name] = *resource.NewMilliQuantity(int64(math.Ceil(a.Value*1000)), resource.DecimalSI)
		}
	}
	return list
}

// IsGPU is true for such as nvidia.com/gpu, and the devices of the DRA driver gpu.nvidia.com.
func IsGPU(name corev1.ResourceName) bool {
	return strings.HasSuffix(string(name), "/gpu") || strings.HasPrefix(string(name), "gpu.")
}

// GPUs sums those of every vendor.
func (r Resources) GPUs() (count float64) {
	for name, amount := range r.All() {
		if IsGPU(name) {
			count += amount
		}
	}
	return count
}
