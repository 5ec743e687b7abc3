package link

import (
	"errors"
	"time"
)

var (
	errOutOfTouch   = errors.New("out of touch with the controller")
	errTokenRefused = errors.New("the controller refuses this replica's token, which is unknown or has been revoked")
)

// Trouble says why no call could be recorded, in words that anyone may read, or is nil.
func (l *Link) Trouble() error {
	if l.InTouch() {
		if fault := *l.feed.logFault.Load(); fault != "" {
			return errors.New("the controller says: " + fault)
		}
		return nil
	}
	if obstacle := l.feed.obstacle.Load(); obstacle != nil {
		return *obstacle
	}
	return errOutOfTouch
}

// Outdated reports whether a controller has withheld a later snapshot, or sent one
// that this replica cannot enforce. The one that it has may hold keys since withdrawn.
func (l *Link) Outdated() bool { return l.feed.obstacle.Load() != nil }

// stall puts the link out of touch at once, since its snapshot is not the current
// one and waiting will not help. It returns cause, which only the log is shown.
func (l *Link) stall(obstacle, cause error) error {
	if known := l.feed.obstacle.Swap(&obstacle); known == nil || (*known).Error() != obstacle.Error() {
		l.config.Logger.Error("not ready: "+obstacle.Error(), "cause", cause)
	}
	l.feed.heard.Store(new(time.Time))
	return cause
}
