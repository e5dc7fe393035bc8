package formula

import (
	"strings"
	"testing"
)

func TestFormulasMeanWhatTheyDoInPython(t *testing.T) {
	tests := []struct {
		source  string
		n, want int
	}{
		{"((n + 159) // 160 + 1) // 4", 9921, 16},
		{"((n - 1) // 2 + 1 - 2) // 2 + 1", 0, 0},
		{"n", 7, 7},
		{" 1_500\n", 7, 1500},
		{"1 + 2 * n", 3, 7},
		{"n - 2 - 3", 10, 5},
		{"n // 2 * 2", 7, 6},
		{"-n // 2", 7, -4},
		{"-(-n // 320)", 321, 2},
		{"n // -2", 7, -4},
		{"n // -1", 7, -7},
		{"-n % 3", 7, 2},
		{"n % -3", 7, -2},
		{"n - -+1", 1, 2},
		{"min(n, 750)", 800, 750},
		{"max(1, n // 4, 0) * 2", 3, 2},
	}
	for _, tt := range tests {
		f, err := Parse(tt.source)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := f.Of(tt.n); got != tt.want || err != nil {
			t.Errorf("%q for n = %d is %d, %v; want %d", tt.source, tt.n, got, err, tt.want)
		}
	}
}

func TestBadFormulasAreExplained(t *testing.T) {
	tests := []struct{ source, want string }{
		{"", "ends where a whole number"},
		{"n / 2", "write //"},
		{"n * 0.5", `"0.5" at position 5`},
		{"n ** 2", `"**" at position 3`},
		{"frames + 1", `"frames" at position 1`},
		{"(n + 1", `ends where ")" must follow`},
		{"n 1", `"1" at position 3`},
		{"min(n)", `where "," must stand`},
		{"max n", `where "(" must stand`},
		{"99999999999999999999", "of 64 bits"},
		{strings.Repeat("(", 40) + "n" + strings.Repeat(")", 40), "nested more than 32 deep"},
		{strings.Repeat("n+", 600) + "n", "at most 1000"},
		{"1 // (n - 2)", "n = 2: it divides by zero"},
		{"1 % (n - 2)", "divides by zero"},
		{"9223372036854775807 + n", "outgrows 64 bits"},
		{"-9223372036854775807 - n", "outgrows 64 bits"},
		{"9223372036854775807 * n", "outgrows 64 bits"},
		{"(-9223372036854775807 - 1) // -1", "outgrows 64 bits"},
	}
	for _, tt := range tests {
		f, err := Parse(tt.source)
		if err == nil {
			_, err = f.Of(2)
		}
		if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%q gives the error %v, want one with %q", tt.source, err, tt.want)
		}
	}
}
