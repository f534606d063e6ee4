// Package models holds named state-space models, ready for inference.Fit.
//
// Each constructor is a short assembly of the public parts of packages neural
// and inference. To change more than its configuration allows, replace a field
// of the result, or copy the constructor.
package models
