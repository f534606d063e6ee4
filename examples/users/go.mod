module example.com/users

go 1.26.0

require (
	github.com/latent/latent v0.0.0
	golang.org/x/text v0.44.0
	gonum.org/v1/gonum v0.17.0
)

require (
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/tools v0.52.0 // indirect
)

replace github.com/latent/latent => ../..
