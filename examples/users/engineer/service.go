package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/latent/latent/inference/kalman"
	"github.com/latent/latent/inference/online"
	"github.com/latent/latent/ssm"
	"github.com/latent/latent/ssm/seqio"
)

type service struct {
	folder      string
	monitor     *online.Monitor
	calibration online.Calibration
}

// open starts a service from what learn and save left in a folder.
func open(folder string) (*service, error) {
	s := &service{folder: folder}
	file, err := os.ReadFile(filepath.Join(folder, modelFile))
	if err != nil {
		return nil, err
	}
	model, err := kalman.LoadModel(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	if file, err = os.ReadFile(filepath.Join(folder, calibrationFile)); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(file, &s.calibration); err != nil {
		return nil, err
	}
	if s.monitor, err = online.NewMonitor(model, online.MonitorSettings{}); err != nil {
		return nil, err
	}
	if file, err = os.ReadFile(filepath.Join(folder, streamsFile)); err == nil {
		err = s.monitor.Restore(bytes.NewReader(file))
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return s, nil
}

func (s *service) save() error {
	return seqio.WriteFile(filepath.Join(s.folder, streamsFile), s.monitor.Save)
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /pumps/{id}", s.score)
	mux.HandleFunc("GET /pumps/{id}/forecast", s.forecast)
	return mux
}

type message struct {
	Time   time.Time  `json:"time"`
	Values []*float64 `json:"values"`
}

type verdict struct {
	Alarm bool `json:"alarm"`
	// Surprise is null if it is infinite, which JSON cannot say.
	Surprise *float64 `json:"surprise"`
}

func (s *service) score(w http.ResponseWriter, r *http.Request) {
	var m message
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&m); err != nil || m.Time.IsZero() {
		http.Error(w, "want a time and values in JSON", http.StatusBadRequest)
		return
	}
	// One reading from the future would make all others late until then.
	if time.Until(m.Time) > period {
		http.Error(w, "the time is in the future", http.StatusUnprocessableEntity)
		return
	}
	reading := online.Reading{Step: online.StepAt(m.Time, period)}
	for _, v := range m.Values {
		if v == nil {
			v = new(math.NaN())
		}
		reading.X = append(reading.X, *v)
	}
	judged, err := s.judge(r.PathValue("id"), reading)
	if err != nil {
		refuse(w, err)
		return
	}
	v := verdict{Alarm: judged.Alarm}
	if !math.IsInf(judged.Surprise, 0) {
		v.Surprise = &judged.Surprise
	}
	reply(w, v)
}

// judge starts a pump afresh if it has been off for weeks, or its clock has just been set.
func (s *service) judge(id string, reading online.Reading) (online.Verdict, error) {
	v, err := s.monitor.Judge(s.calibration, id, reading)
	if errors.Is(err, online.ErrGap) && reading.Step > s.monitor.Steps()[id] {
		s.monitor.Forget(id)
		return s.monitor.Judge(s.calibration, id, reading)
	}
	return v, err
}

// band is the middle 90% of the coming pressures.
type band struct {
	Low  []float64 `json:"low"`
	High []float64 `json:"high"`
}

func (s *service) forecast(w http.ResponseWriter, r *http.Request) {
	ahead, err := s.monitor.Forecast(r.PathValue("id"), 5, nil)
	if err != nil {
		refuse(w, err)
		return
	}
	reply(w, band{mat.Col(nil, 0, ahead.Quantile(0.05)), mat.Col(nil, 0, ahead.Quantile(0.95))})
}

func reply[T any](w http.ResponseWriter, answer T) {
	if err := json.NewEncoder(w).Encode(answer); err != nil {
		log.Print(err)
	}
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, online.ErrLate):
		status = http.StatusConflict
	case errors.Is(err, online.ErrNoStream):
		status = http.StatusNotFound
	case errors.Is(err, ssm.ErrData), errors.Is(err, ssm.ErrShape), errors.Is(err, ssm.ErrNumerical):
		status = http.StatusUnprocessableEntity
	}
	http.Error(w, err.Error(), status)
}
