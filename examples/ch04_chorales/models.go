package main

import (
	"github.com/latent/latent/inference"
	"github.com/latent/latent/inference/models"
	"github.com/latent/latent/nn/dist"
	"github.com/latent/latent/ssm"
)

// candidate is a model at a size that suits the chorales.
type candidate struct {
	name string
	// steps is what two cores manage in about 20 seconds.
	steps int
	model *inference.Model
}

func candidates() []candidate {
	notes, d, small := dist.BernoulliHead{N: keys}, ssm.Dims{State: 32, Obs: keys}, ssm.Dims{State: 12, Obs: keys}
	recurrent := models.RecurrentConfig{Dims: d, Head: notes, Memory: 64, Hidden: 192, Encoder: 64}
	lds := models.PLDSConfig{Dims: small, Head: notes, Hidden: 128}
	posterior := inference.SmoothingConfig{Encoder: 64, Hidden: 128}
	return []candidate{
		{"dmm", 5000, models.NewDMM(models.DMMConfig{Dims: d, Head: notes, Hidden: 128, Decoder: 256, Dropout: 0.2, Encoder: 64, Combiner: 128})},
		{"dks", 5700, models.NewDMM(models.DMMConfig{Dims: d, Head: notes, Hidden: 128, Decoder: 256, Dropout: 0.2, Encoder: 96})},
		{"dkf", 6300, models.NewDKF(models.DKFConfig{Dims: d, Head: notes, Hidden: 256, Encoder: 64})},
		{"dvbf", 12000, models.NewDVBF(models.DVBFConfig{Dims: small, Head: notes, Hidden: 256})},
		{"dvbf-fusion", 13000, models.NewDVBF(models.DVBFConfig{Dims: small, Head: notes, Hidden: 256, Fusion: true})},
		{"storn", 4600, models.NewSTORN(recurrent)},
		{"vrnn", 5900, models.NewVRNN(recurrent)},
		{"srnn", 5300, models.NewSRNN(recurrent)},
		{"rssm", 6200, models.NewRSSM(recurrent)},
		{"dsae", 5200, models.NewDSAE(models.DSAEConfig{RecurrentConfig: recurrent, Static: 4})},
		{"kvae", 4400, models.NewKVAE(models.KVAEConfig{Dims: small, Head: notes, Hidden: 256, Bases: 8, Memory: 32})},
		{"lds", 7000, models.NewPLDS(lds)},
		{"flds", 5600, models.NewPfLDS(lds)},
		{"ans", 3000, models.NewANS(models.ANSConfig{Dims: d, Head: notes, Hidden: 128, Particles: 4, Proposal: posterior})},
		{"nearlinear", 11000, models.NewNearLinear(models.NearLinearConfig{Dims: d, Head: notes, Hidden: 128, Posterior: posterior})},
	}
}
