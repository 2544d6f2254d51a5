package forecast

import "math"

// guesses are rises: back to the recent level, three from earlier days, and two from earlier weeks.
type guesses [6]float64

// blend weighs the guesses by least squares over the last days.
type blend struct {
	weights guesses
	// products and gains are the two sides of the normal equations.
	products [len(guesses{})]guesses
	gains    guesses
}

func (b *blend) of(g guesses) (rise float64) {
	for i, w := range b.weights {
		rise += w * g[i]
	}
	return rise
}

// learn takes one outcome. One that is far outside the usual miss counts for less, so that an
// incident does not unsettle the weights.
func (b *blend) learn(g guesses, rise, usualMiss float64) {
	keep, weight := 1-1/blendSpan, 1.0
	if miss := math.Abs(rise - b.of(g)); miss > 2*usualMiss {
		weight = 2 * usualMiss / miss
	}
	for i := range g {
		b.gains[i] = keep*b.gains[i] + weight*g[i]*rise
		for j := range g {
			b.products[i][j] = keep*b.products[i][j] + weight*g[i]*g[j]
		}
	}
	// One Gauss-Seidel sweep a minute keeps up with equations that change this slowly. The ridge
	// shares the weight among guesses that agree.
	const ridge = 0.01
	for i, row := range b.products {
		if row[i] > 1e-12 {
			b.weights[i] = (b.gains[i] - b.of(row) + row[i]*b.weights[i]) / (row[i] * (1 + ridge))
		}
	}
}

// weeklyShare is how far the weeks have proved better than the days, from 0 to 1.
func (b *blend) weeklyShare() float64 {
	daily, weekly := max(b.weights[1]+b.weights[2]+b.weights[3], 0), max(b.weights[4]+b.weights[5], 0)
	if weekly == 0 {
		return 0
	}
	return weekly / (daily + weekly)
}
