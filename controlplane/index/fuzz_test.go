package index

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func TestABlockThatIsCutShortYieldsOnlyWholeOffsets(t *testing.T) {
	block := appendList(nil, 1, []byte{0, 9, 0, 5})
	if got, want := withoutOffsetsBelow(block[:len(block)-1], 0), appendList(nil, 1, []byte{0, 9}); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func FuzzABlockIsRewrittenWithOnlyWhatItHeld(f *testing.F) {
	f.Add(appendList(appendList(nil, 1, []byte{0, 9, 0, 5, 0, 1}), 2, []byte{0, 3}), uint16(4))
	f.Fuzz(func(t *testing.T, block []byte, lowest uint16) {
		var rebuilt []byte
		held := map[uint64]bool{}
		for hash, offsets := range lists(block) {
			rebuilt, held[hash] = appendList(rebuilt, hash, offsets), true
		}
		kept := withoutOffsetsBelow(block, int64(lowest))
		if len(rebuilt) > len(block) || len(kept) > len(block) {
			t.Fatalf("%x grew", block)
		}
		if again := withoutOffsetsBelow(kept, int64(lowest)); !bytes.Equal(again, kept) {
			t.Fatalf("%x was pruned to %x, and then to %x", block, kept, again)
		}
		for hash, offsets := range lists(kept) {
			if !held[hash] || binary.BigEndian.Uint16(offsets[len(offsets)-2:]) < lowest {
				t.Fatalf("%x was pruned to %x", block, kept)
			}
		}
	})
}
