package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/speechfeed/speechfeed/internal/base/strict"
	"github.com/speechfeed/speechfeed/internal/recipe/omegaconf"
	"github.com/speechfeed/speechfeed/internal/storage/pathname"
)

const configKey = "config"

// A configSource is the key config of a job file.
type configSource struct {
	// document is the job file, and value what it has under the key.
	document *strict.Document
	value    any
	// root is where a file's path starts, and settings amend that file.
	root     string
	settings []strict.Setting
	read     readFile
}

// giveTo fills a recipe in. locate puts the file and the line before an error of its translation.
func (c *configSource) giveTo(r recipe) (locate func(error) error, err error) {
	if layered, ok := r.(layeredRecipe); ok {
		top, err := c.merged()
		layered.setConfig(top)
		return func(err error) error { return err }, err
	}
	config, locate := c.value, c.locate
	if _, inline := config.(options); config != nil && !inline {
		file, err := c.open(config)
		if err != nil {
			return nil, err
		}
		config, locate = file.Value, file.Locate
	}
	return locate, locate(cmp.Or(refuseNearMisses(config, reflect.TypeOf(r).Elem()), strict.Decode(config, r)))
}

func (c *configSource) locate(err error) error { return c.document.Locate(strict.At(err, configKey)) }

func (c *configSource) open(path any) (*strict.Document, error) {
	file, err := parseFile(pathname.Resolve(c.root, fmt.Sprint(path)), c.read)
	if err != nil {
		return nil, c.locate(err)
	}
	return file, file.Set(c.settings...)
}

// merged lays each file or map of the config over the earlier ones.
func (c *configSource) merged() (*omegaconf.Node, error) {
	layers, isList := c.value.([]any)
	if !isList {
		layers = []any{c.value}
	}
	top := omegaconf.New()
	for i, layer := range layers {
		document, path := c.document, []string{configKey}
		if isList {
			path = append(path, strconv.Itoa(i))
		}
		if isScalar(layer) {
			file, err := c.open(layer)
			if err != nil {
				return nil, err
			}
			document, path, layer = file, nil, file.Value
		}
		if err := top.Merge(layer, document, path...); err != nil {
			return nil, err
		}
	}
	if len(layers) == 0 {
		return nil, c.locate(errors.New("the list is empty: name the model's YAML file"))
	}
	return top, nil
}
