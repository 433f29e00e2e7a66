package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// literalYAML is viper's decoder. It keeps each value as the text that was
// written, where YAML would read the password 0123 as the number 83, and it
// refuses what viper's own would drop without a word.
type literalYAML struct{}

func (l literalYAML) Decoder(string) (viper.Decoder, error) { return l, nil }

func (literalYAML) Decode(content []byte, into map[string]any) error {
	var root, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	for decoder.Decode(&extra) == nil && extra.Content[0].Tag == "!!null" {
		extra = yaml.Node{}
	}
	if err := decoder.Decode(new(yaml.Node)); !extra.IsZero() || !errors.Is(err, io.EOF) {
		return errors.New("the file holds a second document: remove the --- before it")
	}
	if root.Content[0].Kind != yaml.MappingNode {
		return errors.New("the file must hold keys such as sources and subscribers")
	}
	if err := keepText(&root); err != nil {
		return err
	}
	return root.Decode(&into)
}

func keepText(node *yaml.Node) error {
	if strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!") {
		return fmt.Errorf(`line %d: a value that starts with ! needs quotes, as in "!sessions"`, node.Line)
	}
	if node.Kind == yaml.ScalarNode && node.Tag != "!!null" && node.Tag != "!!merge" {
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		// Viper ignores the case of keys, so two spellings must count as a repetition.
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			child.Value = strings.ToLower(child.Value)
			// These two would let everything pass if they counted as left out.
			if value := node.Content[i+1]; value.Tag == "!!null" && (child.Value == "include" || child.Value == "where") {
				value.Tag, value.Value = "!!str", ""
			}
		}
		if err := keepText(child); err != nil {
			return err
		}
	}
	return nil
}
