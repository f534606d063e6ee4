// Engineer is a web service that raises alarms on the pressure and flow of pumps.
//
//	go run ./engineer HISTORY.csv FOLDER
//
// On its first start it learns normal behaviour from the history, and keeps the model
// and the threshold in the folder. It then serves on localhost:8080 until interrupted:
//
//	POST /pumps/{id}            {"time": "2026-03-01T08:00:00Z", "values": [4.1, null]}
//	GET  /pumps/{id}/forecast   the next five minutes
//
// It saves its streams every minute and when it stops, and resumes them when it starts.
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: engineer HISTORY.csv FOLDER")
	}
	listener, err := net.Listen("tcp", "localhost:8080")
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, listener, os.Args[1], os.Args[2])
		stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener, history, folder string) error {
	s, err := open(folder)
	if errors.Is(err, os.ErrNotExist) {
		if err = learn(ctx, history, folder); err == nil {
			s, err = open(folder)
		}
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	server, served := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}, make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	for minutes := time.Tick(time.Minute); ; {
		select {
		case <-minutes:
			if err := s.save(); err != nil {
				log.Print(err)
			}
		case <-ctx.Done():
			return errors.Join(server.Shutdown(context.WithoutCancel(ctx)), s.save())
		case err := <-served:
			return errors.Join(err, s.save())
		}
	}
}
