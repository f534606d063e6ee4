// Refcase solves one reference case through the public API. It reads the case's
// kind, model, inputs and options as JSON on standard input, and prints the
// answer, or {"error": WORD} for a refusal. The cases in testdata show the format.
//
//	go run ./internal/refcase < CASE.json
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
)

// question is a case without its answer. Each kind decodes the inputs and the
// options that it needs.
type question struct {
	Kind    string          `json:"kind"`
	Model   modelSpec       `json:"model"`
	Inputs  json.RawMessage `json:"inputs"`
	Options json.RawMessage `json:"options"`
}

// answer is a JSON object.
type answer map[string]any

// kinds holds the solver of each kind. The file of each family fills it.
var kinds = map[string]func(question) (answer, error){}

// refusals holds the word for each error that a case may expect.
var refusals = map[string]error{}

// decode reads the inputs and the options of q into the values pointed to.
func (q question) decode(inputs, options any) error {
	if err := json.Unmarshal(q.Inputs, inputs); err != nil {
		return fmt.Errorf("inputs: %w", err)
	}
	if len(q.Options) == 0 {
		return nil
	}
	return json.Unmarshal(q.Options, options)
}

func solve(r io.Reader, w io.Writer) error {
	var q question
	if err := json.NewDecoder(r).Decode(&q); err != nil {
		return err
	}
	solver, ok := kinds[q.Kind]
	if !ok {
		return fmt.Errorf("there is no kind %q", q.Kind)
	}
	a, err := solver(q)
	for word, refusal := range refusals {
		if errors.Is(err, refusal) {
			a, err = answer{"error": word}, nil
		}
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(a)
}

func main() {
	log.SetFlags(0)
	if err := solve(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
