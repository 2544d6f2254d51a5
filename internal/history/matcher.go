package history

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var matcherPattern = regexp.MustCompile(
	`^\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,"']*)\s*(?:,|$)`,
)

// ParseMatchers reads a list such as cluster=prod,region=~"eu-.*", with or without braces. It returns PromQL,
// with each value quoted.
func ParseMatchers(text string) (matchers []string, _ error) {
	rest := strings.TrimSpace(text)
	if strings.HasPrefix(rest, "{") {
		rest = strings.TrimSuffix(rest[1:], "}")
	}
	for strings.TrimSpace(rest) != "" {
		parts := matcherPattern.FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf("%.100q is not a label matcher such as cluster=prod", rest)
		}
		value, err := strings.TrimSpace(parts[3]), error(nil)
		if strings.HasPrefix(value, `"`) {
			value, err = strconv.Unquote(value)
		} else {
			value = strings.Trim(value, "'")
		}
		if err != nil {
			return nil, fmt.Errorf("the value of %s: %w", parts[1], err)
		}
		matchers, rest = append(matchers, parts[1]+parts[2]+strconv.Quote(value)), rest[len(parts[0]):]
	}
	return matchers, nil
}

func selector(metric string, matchers []string) string {
	if len(matchers) == 0 {
		return metric
	}
	return metric + "{" + strings.Join(matchers, ",") + "}"
}
