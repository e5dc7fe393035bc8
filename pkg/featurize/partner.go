package featurize

// partner draws another row of the data, never the row itself, and takes its audio as it is stored. After `resample` it has that rate too.
// The audio is off the timeline. It gives the fields `NAME`, `NAME_lengths` and `NAME_keys`. Partners are drawn from all rows that
// the filter keeps, anew in each training epoch. A row that has none is left out and counted.
type partner struct {
	// From names the column of audio to take.
	From string `yaml:"from"`
	// To names the partner's audio.
	To string `yaml:"to" required:"true"`
	// Same names a column, such as `speaker`, that must be equal in both rows. A row in which it is empty has no partner.
	Same string `yaml:"same"`
	// Other names a column that must differ.
	Other string `yaml:"other"`
	// With lists texts and numbers to take too. Each is named `NAME_COLUMN`.
	With []string `yaml:"with"`

	step  *step
	needs Partner
	audio Slot
	// resample is the stage that has changed the rate of the row's own audio, or nil.
	resample *resample
}

// NoColumn stands where a [Partner] has no input.
const NoColumn = -1

// A Partner is another row that a stage needs. The caller draws it with [Pipeline.PickPartner], and
// supplies its values as it does the inputs. It gives the audio the zero shape if there is none to draw.
type Partner struct {
	// Same and Other are the inputs that must be equal in both rows, and must differ.
	Same, Other int
	// Values starts with the audio.
	Values []PartnerValue
}

// A PartnerValue is a value of the row that holds one of its partner's inputs or, for [NoColumn], the partner's key.
type PartnerValue struct{ Value, Input int }

var errNoPartner = &Unusable{Reason: "with no other row to be their partner", Expected: true}

func defaultPartner() Stage { return &partner{From: audioValue} }

func (s *partner) Setup(b *Binder) {
	b.Require(s.To != "", "to", "name the partner's audio")
	s.step, s.resample = b.step, b.info(b.find("from", s.From, Audio)).resampledBy
	s.needs = Partner{Same: s.input(b, "same", s.Same, Text), Other: s.input(b, "other", s.Other, Text)}
	b.Require(s.Same == "" || s.Same != s.Other, "other", "is the column that same names: keep one of them")
	s.audio = s.take(b, s.To, s.input(b, "from", s.From, Audio))
	b.info(s.audio).resampledBy = s.resample
	s.take(b, s.To+"_keys", NoColumn)
	for _, column := range s.With {
		s.take(b, s.To+"_"+column, s.input(b, "with", column, Text))
	}
	b.step.readsSignal = true
	b.keepsSamples()
	b.DrawsLength()
	if b.runs {
		b.pipeline.partners = append(b.pipeline.partners, s)
	}
}

// input returns the column of the data with that name, even if a stage has since made another value of it.
func (s *partner) input(b *Binder, option, name string, kind Kind) int {
	if name == "" {
		return NoColumn
	}
	found := b.find(option, name, kind)
	for i := range b.pipeline.inputs {
		if input := &b.pipeline.values[i]; input.Name == name {
			b.Require(!input.List && (input.Kind == kind || kind == Text && input.Kind.Spelled()), option, "the column %q does not hold %s", name, kind)
			input.used = true
			return i
		}
	}
	b.Require(b.builder.AnyInputs, option, "a stage makes %q, but partners are drawn from the data: name one of its columns", name)
	return int(found)
}

// take binds a value that the caller fills from one of the partner's inputs.
func (s *partner) take(b *Binder, name string, input int) Slot {
	from := Column{Kind: Text}
	if input != NoColumn {
		from = b.info(Slot(input)).Column
	}
	slot := b.Write(name, from.Kind)
	made := b.info(slot)
	made.Channels, made.supplied, made.offered = from.Channels, true, true
	s.needs.Values = append(s.needs.Values, PartnerValue{int(slot), input})
	return slot
}

func (s *partner) Predict(r *Row, draw Draws) error {
	if s.audio.In(r).Width == 0 {
		return errNoPartner
	}
	return s.Apply(r, draw)
}

func (s *partner) Apply(r *Row, _ Draws) error {
	if r.applying {
		r.NoteName("row", r.Values[s.needs.Values[1].Value].Text)
	}
	if s.resample == nil {
		return nil
	}
	return s.resample.convert(r, s.audio.In(r))
}

// Partners lists the other rows that each row needs.
func (p *Pipeline) Partners() []Partner {
	partners := make([]Partner, len(p.partners))
	for i, s := range p.partners {
		partners[i] = s.needs
	}
	return partners
}

// PickPartner draws uniformly which of so many rows is one of the row's partners.
func (p *Pipeline) PickPartner(r *Row, partner, candidates int) int {
	draw := p.partners[partner].step.drawsFor(r)
	return draw.Below(candidates)
}
