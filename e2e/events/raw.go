package events

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"
)

// Entry is one as a broker stores it. A client library sends only sound ones, and lets nobody pause between chunks.
type Entry struct {
	// Metadata is a MessageMetadata, from Fields.
	Metadata string
	Payload  []byte
}

// NewEntry makes one that is published now. more are further fields of its metadata, and a later one replaces an earlier.
func NewEntry(payload []byte, more ...any) Entry {
	const producer, sequence, publishTime, size = 1, 2, 3, 9
	usual := Fields(producer, "raw", sequence, 0, publishTime, int(time.Now().UnixMilli()), size, len(payload))
	return Entry{Metadata: usual + Fields(more...), Payload: payload}
}

// Chunks cuts a payload into n entries.
func Chunks(payload []byte, n int, more ...any) (all []Entry) {
	const uncompressed, id, count, total, index = 9, 26, 27, 28, 29
	name, size := rand.Text(), len(payload)
	for i := range n {
		fields := append([]any{uncompressed, size, id, name, count, n, total, size, index, i}, more...)
		all = append(all, NewEntry(payload[i*size/n:(i+1)*size/n], fields...))
	}
	return all
}

// Fields encodes pairs of a Protobuf field's number and its value, which is an int or a string.
func Fields(pairs ...any) string {
	var b []byte
	for pair := range slices.Chunk(pairs, 2) {
		number := protowire.Number(pair[0].(int))
		if text, ok := pair[1].(string); ok {
			b = protowire.AppendString(protowire.AppendTag(b, number, protowire.BytesType), text)
		} else {
			b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(pair[1].(int)))
		}
	}
	return string(b)
}

// Types of PulsarApi.proto's commands, each with that of its answer.
const (
	connect, connected       = 2, 3
	producer, producerIsOpen = 5, 17
	send, receipt            = 6, 7
	join, joined             = 52, 53
)

// RawProducer speaks the protocol to a broker that has the topic loaded.
type RawProducer struct {
	BrokerURL, Token string
	// Topic is a partition's full name.
	Topic string
	// Transaction may be nil. The Go client leaves its id out of the metadata, so the broker delivers its aborted messages.
	Transaction *pulsar.TxnID
}

// Send returns once the entries are stored.
func (p RawProducer) Send(entries ...Entry) error {
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.BrokerURL, "pulsar://"))
	if err != nil {
		return err
	}
	defer conn.Close()
	c := &exchange{conn: conn}
	c.ask(connect, Fields(1, "test", 3, p.Token, 4, 19, 5, "token"), nil, connected)
	var inCommand, inMetadata string
	if p.Transaction != nil {
		least, most := int(p.Transaction.LeastSigBits), int(p.Transaction.MostSigBits)
		c.ask(join, Fields(1, 2, 2, least, 3, most, 4, p.Topic), nil, joined)
		inCommand, inMetadata = Fields(4, least, 5, most), Fields(22, least, 23, most)
	}
	c.ask(producer, Fields(1, p.Topic, 2, 1, 3, 1), nil, producerIsOpen)
	for i, e := range entries {
		entry := append(sized([]byte(e.Metadata+inMetadata)), e.Payload...)
		checksum := binary.BigEndian.AppendUint32([]byte{0x0e, 0x01}, crc32.Checksum(entry, crc32.MakeTable(crc32.Castagnoli)))
		c.ask(send, Fields(1, 1, 2, i)+inCommand, append(checksum, entry...), receipt)
	}
	return c.err
}

func sized(b []byte) []byte { return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...) }

// exchange does nothing after its first error.
type exchange struct {
	conn net.Conn
	err  error
}

func (c *exchange) ask(kind int, command string, rest []byte, want byte) {
	if c.err == nil {
		_, c.err = c.conn.Write(sized(slices.Concat(sized([]byte(Fields(1, kind, kind, command))), rest)))
	}
	var size uint32
	if c.err == nil {
		c.err = binary.Read(c.conn, binary.BigEndian, &size)
	}
	answer := make([]byte, size)
	if c.err == nil {
		_, c.err = io.ReadFull(c.conn, answer)
	}
	if c.err == nil && answer[5] != want { // after the command's size and its first tag
		c.err = fmt.Errorf("the broker answers %q", answer)
	}
}
