package state

import (
	"cmp"
	"math"

	"tidegate.dev/tidegate/pkg/tide"
)

// LowerFirst orders nodes as services should fill them, and so the last is the first to lend. It follows the pool's order,
// except that a much emptier node counts as higher: lending that one moves fewer pods, and the order then follows.
func (c *Cluster) LowerFirst(a, b *Node) int {
	heights := c.heights()
	return cmp.Compare(heights[a.Index], heights[b.Index])
}

func measureHeights(c *Cluster) []float64 {
	heights := make([]float64, len(c.Nodes))
	for _, p := range c.Pools {
		members := make([]*tide.Node, len(p.Members))
		for i, n := range p.Members {
			members[i] = n.Node
		}
		inOrder := tide.Heights(p.Order(members))
		for _, n := range p.Members {
			heights[n.Index] = inOrder[n.Name]
		}
	}
	for _, n := range c.Nodes {
		const levels = 4
		heights[n.Index] -= math.Floor(levels*n.Fullness()) + float64(min(len(n.OnlinePods), 1))
	}
	return heights
}
