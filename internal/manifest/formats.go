package manifest

// Formats returns the struct of each format's options, with their defaults, for the job reference.
func Formats() map[string]any {
	options := map[string]any{}
	for name, f := range formats {
		options[name] = f.defaults()
	}
	return options
}
