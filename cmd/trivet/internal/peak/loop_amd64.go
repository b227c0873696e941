package peak

func loopFor(target string) (loop func(steps int), lanes int) {
	switch target {
	case "cpu:amx", "cpu:vnni", "cpu:avx512":
		return avx512, 16
	case "cpu:avxvnni", "cpu:avx2":
		return avx2, 8
	}
	return sse, 4
}

func avx512(steps int)
func avx2(steps int)
func sse(steps int)
