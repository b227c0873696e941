package machine

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
)

// Two waves race if they touch the same byte, one of them writes it, and no barrier lies between the two accesses. So
// each word of LDS and of device memory remembers, for one launch, its last write and one read since.

// stamp is an access to some bytes of a word, or zero.
type stamp uint64

// The fields of a stamp.
const (
	stampBytes stamp = 0xf
	// A read may stand for others of the same bytes, by further waves or further workgroups.
	byOtherWaves  stamp = 1 << 4
	byOtherGroups stamp = 1 << 5

	waveShift, groupShift, clockShift = 6, 11, 34

	stampWave  stamp = 1<<groupShift - 1<<waveShift
	stampGroup stamp = 1<<clockShift - 1<<groupShift
)

func (s stamp) wave() int     { return int(s & stampWave >> waveShift) }
func (s stamp) clock() uint32 { return uint32(s >> clockShift) }

type cell struct{ write, read stamp }

const pageWords = 1024

type page [pageWords]cell

var pages = sync.Pool{New: func() any { return new(page) }}

// shadow has a cell for each word of some memory that has been touched.
type shadow struct {
	pages []atomic.Pointer[page]
	isLDS bool
}

func newShadow(size int) *shadow {
	return &shadow{pages: make([]atomic.Pointer[page], size/4/pageWords+1)}
}

func (s *shadow) cell(word uint64) *cell {
	p := s.pages[word/pageWords].Load()
	if p == nil {
		p = s.touch(word / pageWords)
	}
	return &p[word%pageWords]
}

func (s *shadow) touch(number uint64) *page {
	fresh := pages.Get().(*page)
	clear(fresh[:])
	if !s.pages[number].CompareAndSwap(nil, fresh) {
		pages.Put(fresh)
	}
	return s.pages[number].Load()
}

func (s *shadow) forget() {
	for i := range s.pages {
		if p := s.pages[i].Load(); p != nil {
			s.pages[i].Store(nil)
			pages.Put(p)
		}
	}
}

// kinds returns those of a read and of a write of the memory.
func (s *shadow) kinds() (read, write kind) {
	if s.isLDS {
		return ldsAccess, ldsAccess
	}
	return globalRead, globalWrite
}

// shadows are those of the buffers that a launch touches.
type shadows struct {
	mutex  sync.Mutex
	bySlot map[uint64]*shadow
}

func (all *shadows) of(buffer window) *shadow {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if all.bySlot[slotOf(buffer.base)] == nil {
		all.bySlot[slotOf(buffer.base)] = newShadow(len(buffer.data))
	}
	return all.bySlot[slotOf(buffer.base)]
}

// isOwn reports whether only this wave made an access.
func (w *wave) isOwn(s stamp) bool {
	return s&(stampGroup|stampWave|byOtherWaves|byOtherGroups) == w.identity
}

// isBehind reports whether an access of this workgroup's was complete at the last barrier.
func (w *wave) isBehind(s stamp, k kind) bool {
	return s&(stampGroup|byOtherGroups) == w.identity&stampGroup && s.clock() < w.horizons[s.wave()][k]
}

func (w *wave) follows(s stamp, k kind) bool { return w.isOwn(s) || w.isBehind(s, k) }

// after returns what replaces a stamp: the new access, with any other bytes that the wave has touched since the barrier.
func (w *wave) after(old, access stamp, k kind) stamp {
	if w.isOwn(old) && !w.isBehind(old, k) {
		return access | old&stampBytes
	}
	return access
}

// watched returns the shadow of an address that was just looked up, and its offset there. Scratch memory has none.
func (w *wave) watched(address uint64) (*shadow, uint64) {
	if offset := address - w.window.base; offset < uint64(len(w.window.data)) {
		return w.window.shadow, offset
	}
	return nil, 0
}

// bytesOf returns which bytes of a word an access touches.
func bytesOf(word, offset, end uint64) stamp {
	first, last := max(offset, 4*word)-4*word, min(end-4*word, 4)
	return stamp(1<<last - 1<<first)
}

// Workgroups that run at once share the cells without a lock. That can hide a race, and cannot invent one.

//go:norace
func (w *wave) noteRead(address uint64, size, lane int) {
	s, offset := w.watched(address)
	if s == nil {
		return
	}
	read, write := s.kinds()
	now, end := w.identity|stamp(w.clock)<<clockShift, offset+uint64(size)
	for word := offset / 4; 4*word < end; word++ {
		c, touched := s.cell(word), bytesOf(word, offset, end)
		if last := c.write; last&touched != 0 && !w.follows(last, write) {
			w.race(lane, "reads", s, offset, last, "wrote")
		}
		switch last := c.read; {
		case last&touched == 0 || w.follows(last, read):
			c.read = w.after(last, now|touched, read)
		case last&byOtherGroups != 0: // as with weights, whose cells then stay in every processor's cache
		case last&stampGroup != now&stampGroup:
			c.read = last&^stampBytes | last&touched | byOtherGroups
		default:
			c.read = last&^stampBytes | last&touched | byOtherWaves
		}
	}
}

// noteWrite takes the bytes that are there, and those that replace them. Waves may all write the same value.
//
//go:norace
func (w *wave) noteWrite(address uint64, old, data []byte, lane int) {
	s, offset := w.watched(address)
	if s == nil {
		return
	}
	read, write := s.kinds()
	now, end := w.identity|stamp(w.clock)<<clockShift, offset+uint64(len(data))
	for word := offset / 4; 4*word < end; word++ {
		c, touched := s.cell(word), bytesOf(word, offset, end)
		if last := c.write; last&touched != 0 && !w.follows(last, write) && !bytes.HasPrefix(old, data) {
			w.race(lane, "writes", s, offset, last, "wrote")
		}
		if last := c.read; last&touched != 0 && !w.follows(last, read) {
			w.race(lane, "writes", s, offset, last, "read")
		}
		c.write = w.after(c.write, now|touched, write)
	}
}

func (w *wave) race(lane int, does string, s *shadow, offset uint64, other stamp, did string) {
	if w.ordersItself {
		return
	}
	place := fmt.Sprintf("offset %d of a buffer of %d", offset, len(w.window.data))
	if s.isLDS {
		place = fmt.Sprintf("offset %d of LDS", offset)
	}
	switch {
	case other&byOtherGroups != 0 || other&stampGroup != w.identity&stampGroup:
		w.hazard("a race: lane %d %s %s, which another workgroup %s", lane, does, place, did)
	case w.isBehind(other, anyIssued):
		w.hazard("lane %d %s %s, which wave %d %s without a wait on its counter before the barrier", lane, does, place, other.wave(), did)
	case other&byOtherWaves != 0:
		w.hazard("a race: lane %d %s %s, which another wave %s with no barrier since", lane, does, place, did)
	default:
		w.hazard("a race: lane %d %s %s, which wave %d %s with no barrier since", lane, does, place, other.wave(), did)
	}
}
