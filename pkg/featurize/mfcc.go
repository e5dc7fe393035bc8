package featurize

// mfcc makes Kaldi's cepstral coefficients, and equals `torchaudio.compliance.kaldi.mfcc`.
type mfcc struct {
	kaldiFrames
	// Cepstra counts the coefficients, at most `bins`.
	Cepstra int `yaml:"ceps"`
	// Lifter is the constant of the weights that raise the higher coefficients. 0 turns them off.
	Lifter float64 `yaml:"lifter"`
}

func defaultMFCC() Stage {
	s := &mfcc{kaldiFrames: kaldiDefaults(), Cepstra: 13, Lifter: 22}
	s.Bins = 23
	return s
}

func (s *mfcc) Setup(b *Binder) {
	const maxLifter = 1e6
	options := s.bind(b)
	b.Require(1 <= s.Cepstra && s.Cepstra <= s.Bins, "ceps", "must be from 1 to bins (%d), not %d", s.Bins, s.Cepstra)
	requireWithin(b, "lifter", s.Lifter, 0, maxLifter)
	options.Cepstra, options.Lifter = s.Cepstra, s.Lifter
	s.buildOnDemand(b, options)
}
