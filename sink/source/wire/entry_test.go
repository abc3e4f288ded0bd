package wire

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"pulsar-iceberg/internal/marks"
	"pulsar-iceberg/sink/source"
)

const limit = 1 << 20

func withSize(b []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...)
}

func metadata() message {
	return message{}.withText(1, "producer").withNumber(2, 7).withNumber(3, 1_700_000_000_000)
}

// single is one message of a batch.
func single(more message, payload string) []byte {
	return append(withSize(more.withNumber(3, uint64(len(payload)))), payload...)
}

func entryOf(metadata message, payload []byte) []byte {
	checked := append(withSize(metadata), payload...)
	return append(binary.BigEndian.AppendUint32([]byte{0x0e, 0x01}, crc32.Checksum(checked, castagnoli)), checked...)
}

func batchOf(singles ...[]byte) []byte {
	return entryOf(metadata().withNumber(11, uint64(len(singles))), slices.Concat(singles...))
}

// deliveryOf is a frame with an entry of ledger 5.
func deliveryOf(consumer, entry uint64, more message, data []byte) []byte {
	command := more.withNumber(1, consumer).with(2, message{}.withNumber(1, 5).withNumber(2, entry))
	return withSize(append(delivery.frame(command)[4:], data...))
}

func compress(codec uint64, b []byte) []byte {
	switch codec {
	case byLZ4:
		out := make([]byte, lz4.CompressBlockBound(len(b)))
		n, _ := lz4.CompressBlock(b, out, nil)
		return out[:n]
	case byZlib: // as Java does, with no end
		var out bytes.Buffer
		w := zlib.NewWriter(&out)
		_, _ = w.Write(b)
		_ = w.Flush()
		return out.Bytes()
	case byZstd:
		return zstd.EncodeTo(nil, b)
	case bySnappy:
		return s2.EncodeSnappy(nil, b)
	}
	return b
}

// events is a batch of n messages of 140 bytes, or one with no batch if n is 0.
func events(codec uint64, n int) []byte {
	m, payload := metadata().withText(16, "\x00\x00\x00\x00\x00\x00\x00\x01"), fmt.Appendf(nil, "%140d", 0)
	if n > 0 {
		m, payload = m.withNumber(11, uint64(n)), nil
	}
	for i := range n {
		payload = append(payload, single(message{}.withNumber(8, uint64(1_000_000+i)), fmt.Sprintf("%140d", i))...)
	}
	return entryOf(m.withNumber(8, codec).withNumber(9, uint64(len(payload))), compress(codec, payload))
}

// splitter is a connection's reader with one consumer, and no broker.
type splitter struct {
	reader
	Store
	messages []source.Message
	stopped  error
}

func newSplitter(from io.Reader) *splitter {
	s := &splitter{}
	s.conn = &conn{Options: &Options{MaxEntryBytes: limit}, socket: discarding{}}
	s.frames = frames{from: from, least: blockBytes, most: 2 * limit}
	s.consumers = map[uint64]*Consumer{1: {conn: s.conn, id: 1, Subscription: Subscription{
		Take: func(e *Entry) error {
			_, err := s.Split(&s.messages, "t", e)
			return err
		},
		Stopped: func(why error) { s.stopped = why },
	}}}
	return s
}

func split(t *testing.T, frames ...[]byte) *splitter {
	s := newSplitter(iotest.HalfReader(bytes.NewReader(slices.Concat(frames...))))
	for range frames {
		require.NoError(t, s.takeFrame())
	}
	return s
}

func (s *splitter) String() (text string) {
	for _, m := range s.messages {
		text += fmt.Sprintf("%s=%s ", m.Position, m.Payload)
	}
	return text
}

func TestAnEntryBecomesItsMessages(t *testing.T) {
	property := message{}.withText(1, "a").withText(2, "b")
	alone := metadata().with(4, property).withText(6, "AP8=").withFlag(17, true).withNumber(12, 99).withText(16, "v")
	s := split(t,
		deliveryOf(1, 0, nil, entryOf(alone, []byte("alone"))),
		// A batch's own key and properties are copies of its first message's.
		deliveryOf(1, 1, nil, entryOf(alone.withNumber(11, 3), slices.Concat(
			single(message{}.with(1, property).withText(2, "k").withNumber(5, 12), "first"), single(nil, ""), single(message{}.withFlag(9, true), "")))),
		deliveryOf(1, 2, nil, entryOf(metadata(), nil)),
		deliveryOf(1, 3, nil, entryOf(metadata().withFlag(25, true), nil)))
	at := func(entry int64, index int32) marks.Stamp {
		return marks.Stamp{Position: marks.At(5, entry, index), PublishTime: 1_700_000_000_000}
	}
	require.Equal(t, []source.Message{
		{Stamp: at(0, 0), Topic: "t", SchemaVersion: []byte("v"), Payload: []byte("alone")},
		{Stamp: at(1, 0), Topic: "t", SchemaVersion: []byte("v"), Payload: []byte("first"), More: true},
		{Stamp: at(1, 1), Topic: "t", SchemaVersion: []byte("v"), Payload: []byte{}, More: true},
		{Stamp: at(1, 2), Topic: "t", SchemaVersion: []byte("v"), Null: true},
		{Stamp: at(2, 0), Topic: "t", Payload: []byte{}},
		{Stamp: at(3, 0), Topic: "t", Null: true},
	}, s.messages)
	require.Equal(t, source.Details{EventTime: 99, Key: "AP8=", KeyIsBase64: true, Producer: "producer", Properties: map[string]string{"a": "b"}}, s.Details(0))
	require.Equal(t, source.Details{EventTime: 12, Key: "k", Producer: "producer", Properties: map[string]string{"a": "b"}}, s.Details(1))
	require.Equal(t, source.Details{Producer: "producer", Properties: map[string]string{}}, s.Details(2))
}

func TestWhatIsLeftOutOfAnEntry(t *testing.T) {
	abc := batchOf(single(nil, "a"), single(nil, "b"), single(nil, "c"))
	long := batchOf(slices.Repeat([][]byte{single(nil, "x")}, 200)...)
	unknown := protowire.AppendFixed64(protowire.AppendTag(nil, 3, protowire.Fixed64Type), 9)
	for name, c := range map[string]struct {
		command message
		entry   []byte
		want    string
	}{
		"acked":                {message{}.withNumber(4, 0b101), abc, "5:0:0=a 5:0:2=c "},
		"acked, in many words": {message{}.withNumber(4, 1<<63).withNumber(4, 2), long, "5:0:63=x 5:0:65=x "},
		"acked, packed":        {message{}.withText(4, "\x00\x00\x01"), long, "5:0:128=x "},
		"compacted":            {nil, batchOf(single(message{}.withFlag(4, true), ""), single(nil, "b")), "5:0:1=b "},
		"a marker":             {nil, entryOf(metadata().withNumber(20, 21), []byte("commit")), ""},
		"a transaction's ids":  {nil, entryOf(metadata().withNumber(22, 1).withNumber(23, 2), []byte("a")), "5:0:0=a "},
		"broker metadata":      {nil, slices.Concat([]byte{0x0e, 0x02}, withSize(message{}.withNumber(2, 8)), abc), "5:0:0=a 5:0:1=b 5:0:2=c "},
		"no checksum":          {nil, abc[6:], "5:0:0=a 5:0:1=b 5:0:2=c "},
		"unknown fields":       {nil, batchOf(single(message(unknown).withText(900, "later"), "a")), "5:0:0=a "},
	} {
		s := split(t, deliveryOf(1, 0, c.command, c.entry))
		require.NoError(t, s.stopped, name)
		require.Equal(t, c.want, s.String(), name)
	}
}

func TestNothingPassesAnEntryThatCannotBeRead(t *testing.T) {
	good := batchOf(single(nil, "a"))
	flipped := slices.Clone(good)
	flipped[len(flipped)-1]++
	cases := map[string][]byte{
		"the entry 5:1 is corrupt: its checksum is wrong": flipped,
		"corrupt: its metadata cannot be read":            entryOf(metadata()[:3], nil),
		"its metadata cannot":                             entryOf(metadata().withNumber(11, 1<<64-1), nil),
		"corrupt: the broker's metadata is cut short":     {0x0e, 0x02, 0, 0, 0, 9},
		"corrupt: its batch cannot be read":               entryOf(metadata().withNumber(11, 1<<31-1), single(nil, "b")),
		"its batch cannot be read":                        batchOf(single(nil, "b"), single(nil, "long")[:8]),
		"its batch cannot":                                batchOf(withSize(nil)),
		"an encrypted message":                            entryOf(metadata().withText(13, "key"), nil),
		"a chunked message":                               entryOf(metadata().withNumber(27, 2), nil),
		"the unknown compression 5":                       entryOf(metadata().withNumber(8, 5), nil),
		"decompresses to 1048577 bytes":                   entryOf(metadata().withNumber(8, byZstd).withNumber(9, limit+1), compress(byZstd, make([]byte, limit+1))),
	}
	check := func(want string, entry []byte) {
		s := split(t, deliveryOf(1, 0, nil, good), deliveryOf(1, 1, nil, entry), deliveryOf(1, 2, nil, good))
		require.ErrorContains(t, s.stopped, want)
		require.Equal(t, "5:0:0=a ", s.String(), want)
	}
	for want, entry := range cases {
		check(want, entry)
	}
	for codec := uint64(byLZ4); codec <= bySnappy; codec++ {
		packed := compress(codec, make([]byte, 1000))
		for _, claim := range []uint64{0, 10, 999, 1001} {
			check("corrupt: it cannot be decompressed", entryOf(metadata().withNumber(8, codec).withNumber(9, claim), packed))
		}
		check("corrupt: it cannot be decompressed", entryOf(metadata().withNumber(8, codec).withNumber(9, 1000), packed[:len(packed)/3]))
	}
}

// The blocks are used again as soon as they are free, so one that was let go too early would be overwritten.
func TestMessagesOutliveTheBlocksThatTheReaderHasLeft(t *testing.T) {
	var frames [][]byte
	var sizes []int
	for i := range 60 {
		sizes = append(sizes, []int{1, 900, 4000, 37}[i%4])
		frames = append(frames, deliveryOf(1, uint64(i), nil, events(uint64(i%5), sizes[i])))
	}
	s := split(t, frames...)
	require.NoError(t, s.stopped)
	rest := s.messages
	for entry, size := range sizes {
		for i, m := range rest[:size] {
			if m.Position != marks.At(5, int64(entry), int32(i)) || string(m.Payload) != fmt.Sprintf("%140d", i) {
				t.Fatalf("message %d of entry %d is %s, %q", i, entry, m.Position, m.Payload)
			}
		}
		rest = rest[size:]
	}
	require.Empty(t, rest)
	held := slices.Clone(s.blocks)
	s.Release()
	s.frames.block.release()
	s.inflater.block.release()
	for _, b := range held {
		require.Zero(t, b.holders.Load())
	}
}

// endless repeats its bytes.
type endless struct {
	data []byte
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.data[e.at:])
	e.at = (e.at + n) % len(e.data)
	return n, nil
}

// fill makes a batch of at least n messages, in place of the last.
func (s *splitter) fill(tb testing.TB, n int) {
	s.Release()
	for s.messages = s.messages[:0]; len(s.messages) < n; {
		if err := s.takeFrame(); err != nil || s.stopped != nil {
			tb.Fatal(err, s.stopped)
		}
	}
}

func TestSplittingAllocatesNothing(t *testing.T) {
	for _, size := range []int{0, 100} {
		// All of it fits one block, since a pool may drop what it is given.
		s := newSplitter(&endless{data: deliveryOf(1, 0, nil, events(plain, size))})
		require.Zero(t, testing.AllocsPerRun(10, func() { s.fill(t, 100) }))
		require.Len(t, s.messages, 100)
	}
}

func BenchmarkSplit(b *testing.B) {
	for _, c := range []struct {
		name  string
		entry []byte
	}{{"batches", events(plain, 1000)}, {"unbatched", events(plain, 0)}, {"lz4", events(byLZ4, 1000)}, {"zstd", events(byZstd, 1000)}} {
		b.Run(c.name, func(b *testing.B) {
			s := newSplitter(&endless{data: bytes.Repeat(deliveryOf(1, 0, nil, c.entry), 100)})
			b.ReportAllocs()
			for b.Loop() {
				s.fill(b, 4000)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*4000), "ns/message")
		})
	}
}

func FuzzFrames(f *testing.F) {
	for codec := range uint64(bySnappy + 1) {
		// Without its checksum, a changed entry gets as far as the batch.
		f.Add(deliveryOf(1, 0, message{}.withNumber(4, 5), events(codec, 3)[6:]))
	}
	f.Add(slices.Concat(deliveryOf(1, 0, nil, events(plain, 0)), ping.frame(nil), failure.frame(message{}.withText(3, "no")), closeConsumer.frame(message{}.withNumber(1, 1))))
	f.Add(deliveryOf(1, 0, nil, batchOf(single(message{}.with(1, message{}.withText(1, "a")).withText(2, "k"), "a"))[6:]))
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := newSplitter(bytes.NewReader(stream))
		s.frames.least = 64
		s.Credential, s.end = noCredential, func(error) {}
		for before := 0; s.takeFrame() == nil; before = len(s.messages) {
			for i := before; i < len(s.messages); i++ {
				m := s.messages[i]
				require.NoError(t, s.stopped)
				require.Equal(t, m.Null, m.Payload == nil)
				require.True(t, i == before || m.Position.After(s.messages[i-1].Position))
				require.NotNil(t, s.Details(i).Properties)
			}
		}
		s.Release()
		s.inflater.block.release()
	})
}

// Whatever protowire takes for a message has the same fields here.
func FuzzFields(f *testing.F) {
	f.Add([]byte(metadata().withText(900, "x").withNumber(25, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		got := fields{data: data}
		for len(data) > 0 {
			number, kind, n := protowire.ConsumeField(data)
			if n < 0 {
				return
			}
			require.True(t, got.next())
			require.Equal(t, protowire.EncodeTag(number, kind), got.tag)
			_, _, tag := protowire.ConsumeTag(data)
			if value, _ := protowire.ConsumeVarint(data[tag:]); kind == protowire.VarintType {
				require.Equal(t, value, got.value)
			} else if value, _ := protowire.ConsumeBytes(data[tag:]); kind == protowire.BytesType {
				require.Equal(t, value, got.bytes())
			}
			data = data[n:]
		}
		require.False(t, got.next() || got.broken)
	})
}
