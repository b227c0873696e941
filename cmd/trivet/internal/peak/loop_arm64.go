package peak

func loopFor(string) (loop func(steps int), lanes int) { return neon, 8 }

// neon has two registers in each chain, since processors with four FMA units need that many.
func neon(steps int)
