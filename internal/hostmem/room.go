package hostmem

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

// large is the least size that is worth the microseconds of finding out what the process holds.
const large = 1 << 20

var (
	installed = sync.OnceValue(installedBytes)
	mapped    atomic.Int64 // bytes in blocks, and in allocations under way
)

// Check refuses a size that does not fit beside what the process holds. Go's allocator would end the process
// instead, and Linux would grant the memory and kill the process when it is written.
func Check(size int) error {
	limit := installed()
	if size < 0 || uint64(size) > limit {
		return fmt.Errorf("%d bytes is more than this machine's memory or the process's limit, %d bytes", size, limit)
	}
	spare := min(limit/8, 512<<20) // for threads' stacks, libraries and small allocations
	fits := func() bool { return uint64(size)+held()+spare <= limit }
	if size < large || fits() {
		return nil
	}
	if runtime.GC(); fits() {
		return nil
	}
	return fmt.Errorf("%d bytes is more than is left of this machine's memory or the process's limit: it holds %d of %d bytes", size, held(), limit)
}

// held counts the bytes that are in use, in Go's heap and in blocks, whether or not they have been written yet.
func held() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64() + uint64(mapped.Load())
}

// granting keeps two callers from being promised the same room.
var granting sync.Mutex

func ifRoom[T any](size int, allocate func(int) (T, error)) (none T, err error) {
	if size >= 0 && size < large {
		return allocate(size)
	}
	granting.Lock()
	if err = Check(size); err == nil {
		mapped.Add(int64(size))
		defer mapped.Add(-int64(size))
	}
	granting.Unlock()
	if err != nil {
		return none, err
	}
	return allocate(size)
}
