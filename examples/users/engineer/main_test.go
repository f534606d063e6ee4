package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var monday = time.Date(2020, 3, 2, 0, 0, 0, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pump returns readings of the pressure, in pascals, and of the flow, in m³/s.
func pump(seed uint64, minutes int) (readings [][2]float64) {
	random := rand.New(rand.NewPCG(seed, 0))
	load := random.NormFloat64()
	for range minutes {
		readings = append(readings, [2]float64{4e5 + 2e4*load + 3e3*random.NormFloat64(), 0.02 + 1e-3*load + 2e-4*random.NormFloat64()})
		load = 0.98*load + 0.2*random.NormFloat64()
	}
	return readings
}

func writeHistory(t *testing.T) string {
	var text strings.Builder
	text.WriteString("pump,time,pressure,flow\n")
	for id := range uint64(4) {
		for minute, r := range pump(100+id, 1000) {
			fmt.Fprintf(&text, "p%d,%s,%g,%g\n", id, monday.Add(time.Duration(minute)*period).Format(time.RFC3339), r[0], r[1])
		}
	}
	path := filepath.Join(t.TempDir(), "history.csv")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// process is the service, running on a port of its own on loopback.
type process struct {
	url    string
	client *http.Client
	stop   func()
}

func start(t *testing.T, history, folder string) process {
	listener, transport := must(net.Listen("tcp", "127.0.0.1:0")), &http.Transport{MaxIdleConnsPerHost: 8}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- run(ctx, listener, history, folder) }()
	stop := sync.OnceFunc(func() {
		transport.CloseIdleConnections()
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return process{"http://" + listener.Addr().String() + "/pumps/", &http.Client{Transport: transport}, stop}
}

func (p process) call(method, path, body string) (status int, answer string) {
	response := must(p.client.Do(must(http.NewRequest(method, p.url+path, strings.NewReader(body)))))
	text := must(io.ReadAll(response.Body))
	must(0, response.Body.Close())
	return response.StatusCode, string(text)
}

// post sends a minute's values, with a clock that is up to two seconds off.
func (p process) post(id string, minute int, values string) (status int, answer string) {
	at := monday.Add(time.Duration(minute)*period + time.Duration(minute%5-2)*time.Second)
	return p.call(http.MethodPost, id, fmt.Sprintf(`{"time": %q, "values": [%s]}`, at.Format(time.RFC3339), values))
}

const pumps, minutes, spike = 4, 400, 205

// feed sends some minutes of all pumps at once, and adds the answers that are not refusals of
// repeats. Pump 0 has a spike, pump 1 has lost its flow meter, and pump 2 is off for an hour.
func (p process) feed(t *testing.T, answers *[pumps][]string, from, to int) {
	var senders sync.WaitGroup
	for id := range pumps {
		senders.Go(func() {
			for i, r := range pump(uint64(id), minutes)[from:to] {
				minute, flow := from+i, fmt.Sprint(r[1])
				switch {
				case id == 0 && minute == spike:
					r[0] += 3e4
				case id == 1:
					flow = "null"
				case id == 2 && minute >= 170 && minute < 230:
					continue
				}
				switch status, answer := p.post(fmt.Sprint(id), minute, fmt.Sprint(r[0], ",", flow)); status {
				case http.StatusOK:
					answers[id] = append(answers[id], answer)
				case http.StatusConflict:
				default:
					t.Errorf("pump %d, minute %d: %d %s", id, minute, status, answer)
				}
			}
		})
	}
	senders.Wait()
}

func TestServiceFindsTheFaultAndSurvivesARestart(t *testing.T) {
	history, folder := writeHistory(t), t.TempDir()
	var steady, restarted [pumps][]string
	start(t, history, t.TempDir()).feed(t, &steady, 0, minutes)

	first := start(t, history, folder)
	first.feed(t, &restarted, 0, 200)
	first.stop()
	// The history is not needed again, and the queue delivers half an hour a second time.
	start(t, "", folder).feed(t, &restarted, 170, minutes)

	for id, answers := range steady {
		if !slices.Equal(answers, restarted[id]) || id != 2 && len(answers) != minutes {
			t.Fatalf("pump %d has %d answers, and %d others after a restart", id, len(answers), len(restarted[id]))
		}
		if alarms := strings.Count(strings.Join(answers, ""), "true"); alarms > 3*falseAlarmRate*minutes {
			t.Errorf("pump %d has %d alarms", id, alarms)
		}
	}
	if !strings.Contains(steady[0][spike], "true") || strings.Contains(steady[2][170], "true") {
		t.Errorf("the spike gets %s, and the first reading after the gap %s", steady[0][spike], steady[2][170])
	}
}

func TestAWrongClockOrALongPauseDoesNotLockAPumpOut(t *testing.T) {
	p, now := start(t, writeHistory(t), t.TempDir()), int(time.Since(monday)/period)
	const tomorrow, lastMonth, unsetClock = 24 * 60, -30 * 24 * 60, -20_000_000
	for _, ahead := range []int{unsetClock, lastMonth, -2, tomorrow, -1} {
		if status, answer := p.post("a", now+ahead, "420000, 0.021"); (status == http.StatusOK) != (ahead < 0) {
			t.Errorf("a reading %d minutes ahead gets %d %s", ahead, status, answer)
		}
	}
}

func TestBadMessagesAreRefusedAndChangeNothing(t *testing.T) {
	p := start(t, writeHistory(t), t.TempDir())
	if status, _ := p.call(http.MethodGet, "a/forecast", ""); status != http.StatusNotFound {
		t.Errorf("the forecast of an unknown pump gets %d", status)
	}
	p.post("a", 10, "420000, 0.021")
	_, before := p.call(http.MethodGet, "a/forecast", "")
	for _, c := range []struct {
		minute int
		values string
		want   int
	}{
		{9, "420000, 0.021", http.StatusConflict},
		{11, "420000", http.StatusUnprocessableEntity},
		{11, `"high", 0.021`, http.StatusBadRequest},
		{-1_000_000, "420000, 0.021", http.StatusUnprocessableEntity},
		{50_000_000, "420000, 0.021", http.StatusUnprocessableEntity},
	} {
		if status, answer := p.post("a", c.minute, c.values); status != c.want {
			t.Errorf("%+v gets %d %s", c, status, answer)
		}
	}
	var ahead band
	_, after := p.call(http.MethodGet, "a/forecast", "")
	if err := json.Unmarshal([]byte(after), &ahead); err != nil || after != before || !(4e5 < ahead.Low[0] && ahead.Low[0] < 4.2e5 && 4.2e5 < ahead.High[0]) {
		t.Errorf("the forecast went from %s to %s (%v)", before, after, err)
	}
	if _, answer := p.post("a", 11, "null, null"); answer != `{"alarm":false,"surprise":null}`+"\n" {
		t.Errorf("an empty reading gets %s", answer)
	}
}
