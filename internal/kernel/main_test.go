package kernel

import (
	"testing"

	"github.com/latent/latent/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }
