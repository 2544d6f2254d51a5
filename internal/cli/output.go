package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/liggitt/tabwriter"
	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// format is the value of -o.
type format struct {
	name    string
	allowed []string
}

func addFormat(cmd *cobra.Command, more ...string) *format {
	f := &format{allowed: append([]string{"json", "yaml"}, more...)}
	cmd.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(f.allowed, ", ")+".")
	utilruntime.Must(
		cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return f.name }
func (*format) Type() string     { return "format" }

func (f *format) Set(name string) error {
	f.name = name
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("must be one of %s", strings.Join(f.allowed, ", "))
	}
	return nil
}

// render returns a value as JSON or YAML, or by default as text writes it.
func render[T any](a *app, f *format, value T, text func(*screen, T)) (string, error) {
	switch f.name {
	case "json":
		raw, err := json.MarshalIndent(value, "", "  ")
		return string(raw) + "\n", err
	case "yaml":
		raw, err := yaml.Marshal(value)
		return "---\n" + string(raw), err
	}
	var out strings.Builder
	p := &screen{printers.GetNewTabWriter(&out), printers.AllowsColorOutput(a.Out)}
	text(p, value)
	err := p.table.Flush()
	return out.String(), err
}

func show[T any](a *app, f *format, value T, text func(*screen, T)) error {
	out, err := render(a, f, value, text)
	if err == nil {
		_, err = io.WriteString(a.Out, out)
	}
	return err
}

// follow shows what read returns, again at each change, until it says that it is done.
func follow[T any](
	ctx context.Context,
	a *app,
	f *format,
	read func(context.Context) (value T, done bool, err error),
	text func(*screen, T),
) error {
	var last string
	for {
		began := time.Now()
		value, done, err := read(ctx)
		if err != nil {
			return err
		}
		out, err := render(a, f, value, text)
		if err == nil && out != last {
			if last != "" && f.name == "" {
				fmt.Fprintln(a.Out)
			}
			_, err = io.WriteString(a.Out, out)
		}
		if err != nil || done {
			return err
		}
		last = out
		// A large cluster is read less often.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(time.Second, time.Since(began))):
		}
	}
}

// screen is text with columns. What is printed on it cannot steer the terminal.
type screen struct {
	table  *tabwriter.Writer
	colour bool
}

// linef writes a line. Tabs in it separate columns.
func (p *screen) linef(format string, args ...any) {
	fmt.Fprintln(p.table, plain(fmt.Sprintf(format, args...)))
}

// flush ends a block of columns, so that the next has widths of its own.
func (p *screen) flush() {
	_ = p.table.Flush() // it writes to memory
	p.table.SetRememberedWidths(nil)
}

func (p *screen) headingf(format string, args ...any) {
	text := plain(fmt.Sprintf(format, args...))
	if p.colour {
		text = "\x1b[1;36m" + text + "\x1b[0m"
	}
	fmt.Fprintln(p.table, text)
}

func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func (a *app) sayf(format string, args ...any) {
	fmt.Fprintln(a.Out, plain(fmt.Sprintf(format, args...)))
}

func (a *app) warnf(format string, args ...any) {
	printers.NewWarningPrinter(a.ErrOut, printers.WarningPrinterOptions{Color: printers.AllowsColorOutput(a.ErrOut)}).
		Print(plain(fmt.Sprintf(format, args...)))
}

func clock(t time.Time) string { return t.Local().Format("Jan 2 15:04:05 MST") }
