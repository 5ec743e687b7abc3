package waybill

// ForgetReceipts lets a benchmark present one receipt again.
func (g *Guard) ForgetReceipts() { g.replays = newReplayMemory(g.replays.capacity, g.config.Now) }
