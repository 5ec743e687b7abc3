package ledger

import (
	"context"

	"golang.org/x/mod/sumdb/tlog"

	waybillv1 "github.com/waybill-gateway/waybill/gen/waybill/v1"
)

// ProveExtension returns the newest checkpoint, with a consistency proof from each
// size that the log has reached. A checkpoint that any controller gave out before
// this call is never newer.
func (l *Ledger) ProveExtension(ctx context.Context, sizes []int64) (*waybillv1.ProveExtensionResponse, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	hashes := remembering(l.hashes(ctx))
	response := &waybillv1.ProveExtensionResponse{Checkpoint: head.Checkpoint, Proofs: make([][]byte, len(sizes))}
	for i, size := range sizes {
		if size > 0 && size < head.Size {
			proof, err := tlog.ProveTree(head.Size, size, hashes)
			if err != nil {
				return nil, err
			}
			response.Proofs[i] = join(proof)
		}
	}
	return response, nil
}

// remembering reads each hash once. Proofs from nearby sizes share most of theirs.
func remembering(stored tlog.HashReader) tlog.HashReader {
	known := map[int64]tlog.Hash{}
	return tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			if _, ok := known[index]; !ok {
				read, err := stored.ReadHashes(indexes[i : i+1])
				if err != nil {
					return nil, err
				}
				known[index] = read[0]
			}
			hashes[i] = known[index]
		}
		return hashes, nil
	})
}
