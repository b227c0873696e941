package isa

import "fmt"

// DPP controls. A row is 16 lanes. Those that concern a row keep a count in their low four bits.
const (
	dppRowShiftLeft    = 0x100
	dppRowShiftRight   = 0x110
	dppRowRotateRight  = 0x120
	dppWaveShiftLeft   = 0x130
	dppWaveRotateLeft  = 0x134
	dppWaveShiftRight  = 0x138
	dppWaveRotateRight = 0x13c
	dppRowMirror       = 0x140
	dppRowHalfMirror   = 0x141
	dppRowBroadcast15  = 0x142
	dppRowBroadcast31  = 0x143
	dppRowShare        = 0x150 // CDNA's row_newbcast
	dppRowXor          = 0x160
)

// Source returns the lane that the given lane reads, if there is one.
func (p *DPP) Source(lane int) (source int, ok bool) {
	row, column, count := lane&^15, lane&15, p.Control&15
	if p.Control < dppRowShiftLeft {
		return lane&^3 + p.Control>>(2*(lane&3))&3, true
	}
	switch p.Control &^ 15 {
	case dppRowShiftLeft:
		return lane + count, column+count < 16
	case dppRowShiftRight:
		return lane - count, column >= count
	case dppRowRotateRight:
		return row + (column-count)&15, true
	case dppRowShare:
		return row + count, true
	case dppRowXor:
		return lane ^ count, true
	}
	switch p.Control {
	case dppWaveShiftLeft:
		return lane + 1, lane < 63
	case dppWaveRotateLeft:
		return (lane + 1) & 63, true
	case dppWaveShiftRight:
		return lane - 1, lane > 0
	case dppWaveRotateRight:
		return (lane - 1) & 63, true
	case dppRowMirror:
		return lane ^ 15, true
	case dppRowHalfMirror:
		return lane ^ 7, true
	case dppRowBroadcast15:
		return row - 1, row > 0
	}
	return 31, lane > 31
}

// Writes reports whether the row and bank masks let the lane be written.
func (p *DPP) Writes(lane int) bool { return p.RowMask>>(lane/16)&(p.BankMask>>(lane/4%4))&1 != 0 }

var (
	dppShifts  = map[int]string{dppRowShiftLeft: "row_shl", dppRowShiftRight: "row_shr", dppRowRotateRight: "row_ror"}
	dppMirrors = map[int]string{dppRowMirror: "row_mirror", dppRowHalfMirror: "row_half_mirror"}
	dppCDNA    = map[int]string{
		dppWaveShiftLeft: "wave_shl:1", dppWaveRotateLeft: "wave_rol:1", dppWaveShiftRight: "wave_shr:1",
		dppWaveRotateRight: "wave_ror:1", dppRowBroadcast15: "row_bcast:15", dppRowBroadcast31: "row_bcast:31",
	}
)

// controlText is empty for a control that the processor lacks.
func (p *DPP) controlText() string {
	c := p.Control
	kind, count := c&^15, c&15
	switch {
	case c < dppRowShiftLeft:
		return fmt.Sprintf("quad_perm:[%d,%d,%d,%d]", c&3, c>>2&3, c>>4&3, c>>6)
	case dppShifts[kind] != "" && count != 0:
		return fmt.Sprintf("%s:%d", dppShifts[kind], count)
	case kind == dppRowShare && p.onRDNA:
		return fmt.Sprint("row_share:", count)
	case kind == dppRowShare:
		return fmt.Sprint("row_newbcast:", count)
	case kind == dppRowXor && p.onRDNA:
		return fmt.Sprint("row_xmask:", count)
	case dppMirrors[c] != "" || p.onRDNA:
		return dppMirrors[c]
	}
	return dppCDNA[c]
}
