// Command gen writes the generated files of package kernel into the parent directory.
package main

func main() {
	if err := funcTable().saveGo("../func_gen.go"); err != nil {
		panic(err)
	}
	if err := portableFunctions().saveGo("../portable_gen.go"); err != nil {
		panic(err)
	}
}
