package isa

// Mnemonics lists every instruction in a processor's table.
func Mnemonics(p Processor) (names []string) {
	for key, op := range opcodes() {
		if key.processor == p {
			names = append(names, op.mnemonic)
		}
	}
	return names
}
