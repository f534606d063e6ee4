package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// Module is any value that holds parameters: a *Param, or a struct, pointer,
// interface, slice or map that leads to some, through exported fields or not.
// A part therefore needs no method to be trained, frozen or saved.
type Module = any

// NamedParam is a parameter with its path in a module, such as "Emission.Net.Layers.0.Bias".
type NamedParam struct {
	Name string
	*Param
}

// Params lists the parameters of m, each once, under the first path that leads to it.
func Params(m Module) []NamedParam {
	w := walker{seen: map[visit]bool{}}
	w.walk(reflect.ValueOf(m), "")
	return w.params
}

var paramType = reflect.TypeFor[*Param]()

type visit struct {
	at unsafe.Pointer
	t  reflect.Type
}

type walker struct {
	params []NamedParam
	seen   map[visit]bool
}

func (w *walker) walk(v reflect.Value, path string) {
	if k := v.Kind(); k == reflect.Pointer || k == reflect.Map {
		here := visit{v.UnsafePointer(), v.Type()}
		if v.IsNil() || w.seen[here] {
			return
		}
		w.seen[here] = true
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.Type() == paramType {
			w.params = append(w.params, NamedParam{cmp.Or(strings.TrimPrefix(path, "."), "Param"), (*Param)(v.UnsafePointer())})
			return
		}
		w.walk(v.Elem(), path)
	case reflect.Struct:
		for i := range v.NumField() {
			w.walk(v.Field(i), path+"."+v.Type().Field(i).Name)
		}
	case reflect.Slice, reflect.Array:
		if isPlain(v.Type().Elem()) {
			return
		}
		for i := range v.Len() {
			w.walk(v.Index(i), fmt.Sprint(path, ".", i))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, k := range keys {
			w.walk(v.MapIndex(k), fmt.Sprint(path, ".", k))
		}
	}
}

// isPlain reports whether t is a truth value, a real number or a string.
func isPlain(t reflect.Type) bool { return t.Kind() <= reflect.Float64 || t.Kind() == reflect.String }
