package seqio

import (
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"
)

// checkPlain holds parsePlain to the bits of package strconv, and reports whether it read the cell.
func checkPlain(t rapid.TB, cell string) bool {
	got, ok := parsePlain(cell, '.')
	if want, err := strconv.ParseFloat(cell, 64); ok && (err != nil || math.Float64bits(got) != math.Float64bits(want)) {
		t.Fatalf("%q: got %v, want %v, %v", cell, got, want, err)
	}
	return ok
}

func TestPlainNumbersAreRoundedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Float64Range(1e-4, 1e15).Draw(t, "v")
		for precision := range 19 {
			if cell := strconv.FormatFloat(-v, 'e', precision, 64); !checkPlain(t, cell) {
				t.Fatalf("%q is refused", cell)
			}
			checkPlain(t, strconv.FormatFloat(v, 'f', precision, 64))
		}
		short := rapid.StringMatching(`-?[0-9]{0,5}[.,/:e ]?[0-9]{1,5}`).Draw(t, "short")
		if !checkPlain(t, short) && !strings.ContainsAny(short, ",/:e ") {
			t.Fatalf("%q is refused", short)
		}
		// Halfway between two floats, and just to either side.
		whole := strconv.FormatInt(rapid.Int64Range(1<<52, 1<<53).Draw(t, "whole"), 10)
		for _, fraction := range []string{".5", ".500", ".501", ".499"} {
			if !checkPlain(t, whole+fraction) {
				t.Fatalf("%q is refused", whole+fraction)
			}
		}
	})
}

func TestISODaysAreThoseOfPackageTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		date := rapid.StringMatching(`[0-9]{4}-?[01][0-9]-?[0-3][0-9x]`).Draw(t, "date")
		for _, layout := range []string{dateLayouts[0], digitLayouts[0]} {
			got, ok := parseDay(date, layout)
			if want, err := time.Parse(layout, date); ok != (err == nil) || ok && !got.Equal(want) {
				t.Fatalf("%q as %q: got %v, want %v, %v", date, layout, got, want, err)
			}
		}
	})
}

func TestSeparatorsOfThousands(t *testing.T) {
	for cell, want := range map[string]float64{"1,234,567.5": 1234567.5, "-12 345": -12345, "1’000": 1000, "+1,000e1": 10000} {
		if got, ok := parseNumber(cell, '.'); !ok || got != want {
			t.Errorf("%q: got %v, %v", cell, got, ok)
		}
	}
	for _, cell := range []string{"1,23", "1,2345", "0,123", "1234,567", ",123", "1,234,", "1,234 567", "1.234,567", "1,,234", "1_000", "0x10", "1e999", "1-2"} {
		if got, ok := parseNumber(cell, '.'); ok {
			t.Errorf("%q is read as %v", cell, got)
		}
	}
}

func FuzzNumber(f *testing.F) {
	for _, cell := range []string{"0", "-0.0", "-12.5", ".5", "5.", "-", "1.25e-03", "0.00012345678901234567", "9007199254740993", "18446744073709551617", "1,234.5", "($5)"} {
		f.Add(cell)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		checkPlain(t, cell)
		number, _ := cutUnit(cell)
		point, ok := parseNumber(number, '.')
		if ok && !(math.Abs(point) <= math.MaxFloat64) {
			t.Fatalf("%q is %v", cell, point)
		}
		if comma, also := parseNumber(strings.NewReplacer(".", ",", ",", ".").Replace(number), ','); also != ok || ok && comma != point {
			t.Fatalf("%q is %v, but %v with the marks swapped", cell, point, comma)
		}
	})
}

// FuzzCut checks that whatever encoding/csv reads is cut into the same cells, on the same lines.
func FuzzCut(f *testing.F) {
	for i, text := range append(slices.Clone(savedForms), "a,\"b,\"\"c\"\"\n\"\n\"d,\",e\n1,2\n\"f,\"", "  1   2 \"3 4\"\n") {
		f.Add(text, uint8(i))
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		// Lone returns are gone by then, and comments and fences are this package's own.
		if strings.ContainsAny(strings.ReplaceAll(text, "\r\n", ""), "\r#`") {
			return
		}
		delimiter := []rune(",;\t §")[choice%5]
		if delimiter == ' ' && strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) && r != ' ' && r != '\n' }) {
			return // encoding/csv takes these as part of a run of spaces.
		}
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
		d, _, _ := newDelimited(text, delimiter, math.MaxInt)
		for want, err := reader.Read(); err == nil; want, err = reader.Read() {
			line, _ := reader.FieldPos(0)
			var r row
			for int(r.line) < line && err == nil {
				r, err = d.next()
			}
			for j := range want {
				want[j] = strings.TrimSpace(want[j])
			}
			got := (&sheet{source: d}).record(r)
			if err != nil || got.line != line || !slices.Equal(got.cells, want) && (r.cells > 0 || !slices.Equal(want, []string{""})) {
				t.Fatalf("got %q on line %d, %v; want %q on line %d", got.cells, got.line, err, want, line)
			}
		}
	})
}
