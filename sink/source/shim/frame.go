package shim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/source"
)

// A frame is a 4-byte length, a byte for its kind, and that length of body.
// Numbers are big-endian, and a blob is a 4-byte length and its bytes.
// packaging/nar has the other end. The two ship together, so there is no version.
const (
	// From the shim.
	kindConfig  = 'C' // JSON: Hello
	kindRecords = 'R' // see parse
	kindAnswer  = 'A' // JSON: answer
	kindChunked = 'H' // JSON: a chunked message's topic, and the position of its first chunk. No record or ack follows.

	// To the shim.
	kindReady   = 'O' // the config is good
	kindDirect  = 'D' // the same, and the runtime is not to consume
	kindCredit  = 'K' // one more frame of records may be sent
	kindAck     = 'a' // topic number (4), ledger (8), entry (8), batch index (4)
	kindRequest = 'Q' // JSON: request
	kindMetrics = 'M' // JSON: numbers by name, for the worker's own metrics
	kindFatal   = 'F' // the cause, as text
	kindRestart = 'f' // the same, of a failure that a restart mends
)

func readHeader(in io.Reader) (kind byte, length int, err error) {
	var header [5]byte
	_, err = io.ReadFull(in, header[:])
	return header[4], int(binary.BigEndian.Uint32(header[:])), err
}

// readBody grows the buffer as bytes arrive, so that a wrong length cannot take memory.
func readBody(in io.Reader, length int, body []byte) ([]byte, error) {
	for body = body[:0]; len(body) < length; {
		n := min(length-len(body), max(1<<20, len(body)))
		body = slices.Grow(body, n)[:len(body)+n]
		if _, err := io.ReadFull(in, body[len(body)-n:]); err != nil {
			return nil, err
		}
	}
	return body, nil
}

// fields takes values off the front of a body. Past its end it gives zeros, and sets short.
type fields struct {
	rest  []byte
	short bool
}

var zeros [8]byte

func (f *fields) take(n int) []byte {
	if n > len(f.rest) {
		f.rest, f.short = nil, true
		return zeros[:min(n, len(zeros))]
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

func (f *fields) uint32() uint32 { return binary.BigEndian.Uint32(f.take(4)) }
func (f *fields) int64() int64   { return int64(binary.BigEndian.Uint64(f.take(8))) }
func (f *fields) blob() []byte   { return f.take(int(f.uint32())) }

// frame is a frame of records, as a batch whose messages point into it.
type frame struct {
	source.Batch
	body    []byte
	details [][]byte
}

// parse reads the records. Each is a topic number, followed by a blob of the
// name if the number is new; ledger, entry, batch index and publish time; and
// blobs of the schema version, the payload and the details.
func (f *frame) parse(topics []string) ([]string, error) {
	f.Messages, f.details = f.Messages[:0], f.details[:0]
	for in := (fields{rest: f.body}); len(in.rest) > 0; {
		number := int(in.uint32())
		if number == len(topics) {
			topics = append(topics, string(in.blob()))
		} else if number > len(topics) {
			return nil, fmt.Errorf("topic %d has not been named", number)
		}
		f.Messages = append(f.Messages, source.Message{
			Topic:         topics[number],
			Stamp:         marks.Stamp{Position: marks.At(in.int64(), in.int64(), int32(in.uint32())), PublishTime: in.int64()},
			SchemaVersion: in.blob(), Payload: in.blob(),
		})
		if f.details = append(f.details, in.blob()); in.short {
			return nil, errors.New("a record is cut short")
		}
	}
	f.Bytes = cap(f.body)
	return topics, nil
}

// detailsOf reads the event time, and then blobs of the producer, the key, and each property's name and value.
func (f *frame) detailsOf(i int) source.Details {
	in := fields{rest: f.details[i]}
	d := source.Details{EventTime: in.int64(), Producer: string(in.blob()), Key: string(in.blob()), KeyIsBase64: true, Properties: map[string]string{}}
	for len(in.rest) > 0 {
		name := string(in.blob())
		d.Properties[name] = string(in.blob())
	}
	return d
}
