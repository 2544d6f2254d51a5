package cli

import (
	"slices"
	"strconv"
	"strings"
)

// table is shown both as text and on a page.
type table struct {
	Title  string
	Header []string
	Rows   [][]string
	// Prose is true if its cells are not figures.
	Prose bool
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

func nonEmpty(tables ...table) []table {
	return slices.DeleteFunc(tables, func(t table) bool { return len(t.Rows) == 0 })
}

func (p *screen) print(tables ...table) {
	for _, t := range tables {
		p.flush()
		p.linef("\n%s", strings.ToUpper(strings.Join(t.Header, "\t")))
		for _, row := range t.Rows {
			p.linef("%s", strings.Join(row, "\t"))
		}
	}
	p.flush()
}

// number keeps two decimals only where they matter.
func number(v float64) string {
	if v >= 1000 {
		return whole(v)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}

func whole(v float64) string { return strconv.FormatFloat(v, 'f', 0, 64) }
