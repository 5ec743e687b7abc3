package main

import (
	"encoding/json/jsontext"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-gateway/waybill/internal/termtext"
)

// The values of --output. JSON is one object a line.
const (
	formatTable = "table"
	formatText  = "text"
	formatYAML  = "yaml"
	formatJSON  = "json"
)

// maxPageSize is the most that the API lists in one call.
const maxPageSize = 1000

// addListFormat adds --output to a command that lists.
func addListFormat(command *cobra.Command) *string { return addFormat(command, formatTable) }

// addTextFormat adds --output to a command that tells of one thing.
func addTextFormat(command *cobra.Command) *string { return addFormat(command, formatText) }

func addFormat(command *cobra.Command, format string) *string {
	choiceFlag(command, &format, "output", "o", "the `FORMAT`", format, formatJSON)
	return &format
}

// printJSONLine prints one object that has the fields of all the messages.
func printJSONLine(out io.Writer, messages ...proto.Message) error {
	line := jsontext.Value("{")
	for _, message := range messages {
		object, err := protojson.Marshal(message)
		if err != nil {
			return err
		}
		fields := object[1 : len(object)-1]
		if len(line) > 1 && len(fields) > 0 {
			line = append(line, ',')
		}
		line = append(line, fields...)
	}
	line = append(line, '}')
	// protojson varies its spacing on purpose.
	if err := line.Compact(); err != nil {
		return err
	}
	_, err := out.Write(append(termtext.JSON(line), '\n'))
	return err
}

func printJSONLines[M proto.Message](out io.Writer, messages []M) error {
	for _, message := range messages {
		if err := printJSONLine(out, message); err != nil {
			return err
		}
	}
	return nil
}

// eachPage lists pages until they end or hold limit items. A limit of 0 is none.
func eachPage(limit uint, list func(size int32, token string) (items int, next string, err error)) error {
	token := ""
	for listed := uint(0); limit == 0 || listed < limit; {
		size := uint(maxPageSize)
		if limit > 0 {
			size = min(limit-listed, size)
		}
		items, next, err := list(int32(size), token)
		if err != nil || next == "" {
			return err
		}
		listed, token = listed+uint(items), next
	}
	return nil
}

// listPrinter returns a function that prints each page of a list as it comes: as lines
// of JSON, or as a table to which addRows adds an item.
func listPrinter[M proto.Message](out io.Writer, format string, headings []string, addRows func(*termtext.Table, M)) func([]M) error {
	if format == formatJSON {
		return func(page []M) error { return printJSONLines(out, page) }
	}
	table := termtext.NewTable(out, headings...)
	return func(page []M) error {
		for _, item := range page {
			addRows(table, item)
		}
		return table.Flush()
	}
}

func printChange(command *cobra.Command, change string, version int64) error {
	_, err := fmt.Fprintf(command.OutOrStdout(), "%s\npolicy version %d is in force\n", change, version)
	return err
}

func timeCell(at *timestamppb.Timestamp) string {
	return at.AsTime().Format(time.RFC3339)
}
