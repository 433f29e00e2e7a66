package main

import (
	"bufio"
	"bytes"

	"tailrace/apply/events"
	"tailrace/apply/events/debezium"
	"tailrace/apply/events/kafka"
	"tailrace/capture"
	"tailrace/config"
	"tailrace/engines"
	"tailrace/internal/daemon"
	"tailrace/subscribe"
)

func debeziumPrinter(cfg *config.Config, subscriber config.Subscriber) (printer, error) {
	settings := daemon.EventSettings(cfg, &subscriber)
	source, err := engines.Daemon.Source(cfg.Source(subscriber.Source), capture.Options{})
	if err != nil {
		return nil, err
	}
	settings.Locator = capture.LocatorOf(source)
	encoder := debezium.Encoder{Format: debezium.Format{
		Prefix: settings.Source, Engine: settings.Engine, Database: settings.Database, Schemas: true, Locator: settings.Locator,
	}}
	if subscriber.Engine() == config.Kafka {
		if encoder.Format, err = kafka.Format(settings); err != nil {
			return nil, err
		}
	}
	viewer := events.Viewer{Rules: &subscriber.Rules, Wants: subscriber.Tables.Match}
	var line []byte
	return func(out *bufio.Writer, c *subscribe.Change) error {
		return viewer.View(c, func(event *events.Event) error {
			return encoder.Encode(event, func(message *debezium.Message) error {
				line = appendMessage(line[:0], message)
				return writeLine(out, line)
			})
		})
	}, nil
}

func appendMessage(dst []byte, message *debezium.Message) []byte {
	dst = appendString(append(dst, `{"topic":`...), message.Topic)
	for i, part := range [...][]byte{message.Key, message.Value} {
		if dst = append(appendKey(dst, [...]string{"key", "value"}[i]), part...); part == nil {
			dst = append(dst, "null"...)
		}
	}
	dst = append(dst, `,"headers":{`...)
	for _, header := range message.Headers {
		dst = appendString(appendKey(dst, header.Key), bytes.ToValidUTF8(header.Value, []byte("\ufffd")))
	}
	return append(dst, "}}\n"...)
}
