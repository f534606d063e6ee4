// Package sampling holds the building blocks of Monte Carlo methods.
package sampling
