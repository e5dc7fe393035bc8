package omegaconf_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
)

// merged lays the texts over each other, as the files 0.yaml, 1.yaml and so on.
func merged(t *testing.T, texts ...string) *omegaconf.Node {
	t.Helper()
	top := omegaconf.New()
	for i, text := range texts {
		document, err := strict.Parse(fmt.Sprint(i, ".yaml"), []byte(text))
		if err == nil {
			err = top.Merge(document.Value, document)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func TestValues(t *testing.T) {
	tests := []struct {
		name, want string
		files      []string
	}{
		{"from the top", "[1 2]", []string{"a: {b: [1, 2]}\nx: ${a.b}"}},
		{"from the same map and from above", "map[a:1 b:1 c:2]", []string{"n: 2\nx: {a: 1, b: '${.a}', c: '${..n}'}"}},
		{"in a text", "7/b-7.json", []string{"n: 7\nl: [a, b]\nx: ${n}/${l[1]}-${ n }.json"}},
		{"through another", "3", []string{"a: {b: {c: 3}}\nalias: ${a.b}\nx: ${alias.c}"}},
		{"from where it is written", "map[u:1 v:1]", []string{"u: 9\na: {u: 1, v: '${.u}'}\nx: ${a}"}},
		{"nested", "1", []string{"which: a\nm: {a: 1}\nx: ${m.${which}}"}},
		{"escaped", "${a}", []string{`x: \${a}`}},
		{"beside faults that are not read", "1", []string{"a: ???\nb: ${b}\nc: ${mul:1,2}\nx: 1"}},
		{"maps merge, and lists do not", "map[a:1 b:[3] c:<nil>]", []string{"x: {a: 1, b: [1, 2], c: 1}", "x: {b: [3], c: null}"}},
		{"an override reaches an interpolation", "2", []string{"a: ???\nx: ${a}", "a: 2"}},
		{"a gap overrides nothing", "1", []string{"x: 1", "x: ???"}},
		{"keys go over an interpolated map", "map[a:map[p:1] b:map[p:1 q:2]]", []string{"x: {a: {p: 1}, b: '${.a}'}", "x: {b: {q: 2}}"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var got any
			top := merged(t, tt.files...)
			top.Get("x").Decode(&got)
			if top.Err() != nil || fmt.Sprint(got) != tt.want {
				t.Errorf("x = %v, want %s: %v", got, tt.want, top.Err())
			}
		})
	}
}

func TestAFaultNamesItsFileAndLine(t *testing.T) {
	doubling := func(form string) (text string) {
		for i := range 40 {
			text += fmt.Sprintf("a%d: "+form+"\n", i, i+1)
		}
		return text + "a40: b\nx: ${a0}"
	}
	for text, want := range map[string]string{
		"x: ${a}":                           "0.yaml:2: a: it is ???",
		"\nx: ${b}":                         "1.yaml:2: x: ${b} names no key",
		"x: ${...a}":                        "names no key",
		"x: ${y}\ny: ${x}":                  "leads back to itself",
		"x: {y: '${x}'}":                    "it holds itself",
		"x: ${oc.env:HOME}":                 `the resolver "oc.env"`,
		"x: a${y":                           "lacks its closing brace",
		"y: [1]\nx: a${y}":                  "must name a single value",
		doubling("${a%d}${a%[2]d}"):         "limit of 65536 bytes",
		doubling("['${a%d}', '${a%[2]d}']"): "limit of 500000 values",
	} {
		top := merged(t, "\na: ???", text)
		top.Get("x").Decode(new(any))
		if err := top.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

func TestKeysKeepTheirOrder(t *testing.T) {
	top := merged(t, "base: &base {z: 1, m: 1}\nouter: &outer {x: {<<: *base, b: 1}}\nalias: *outer", "alias: {x: {y: 1, m: 2, a: 1}}")
	if got := fmt.Sprint(top.Get("alias").Get("x").Keys()); got != "[z m b y a]" {
		t.Errorf("the keys are %s", got)
	}
}
