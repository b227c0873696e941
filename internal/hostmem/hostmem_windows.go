package hostmem

import (
	"math"
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

var globalMemoryStatus = windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")

// memoryStatus is MEMORYSTATUSEX.
type memoryStatus struct {
	length      uint32
	_           uint32
	_           [2]uint64
	commitLimit uint64 // ullTotalPageFile: memory and page files together
	_           [4]uint64
}

func installedBytes() uint64 {
	least := uint64(math.MaxInt)
	status := memoryStatus{length: uint32(unsafe.Sizeof(memoryStatus{}))}
	if ok, _, _ := globalMemoryStatus.Call(uintptr(unsafe.Pointer(&status))); ok != 0 {
		least = min(least, status.commitLimit)
	}
	job := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	var pinner runtime.Pinner // the call takes a bare address
	defer pinner.Unpin()
	pinner.Pin(job)
	const ownJob = 0
	err := windows.QueryInformationJobObject(ownJob, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(job)), uint32(unsafe.Sizeof(*job)), nil)
	if err != nil { // the process is in no job
		return least
	}
	return min(least, jobLimit(job))
}

// jobLimit returns the least limit of a job object, which is how Windows confines a container.
func jobLimit(job *windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION) uint64 {
	least, flags := uint64(math.MaxInt), job.BasicLimitInformation.LimitFlags
	if flags&windows.JOB_OBJECT_LIMIT_PROCESS_MEMORY != 0 {
		least = min(least, uint64(job.ProcessMemoryLimit))
	}
	if flags&windows.JOB_OBJECT_LIMIT_JOB_MEMORY != 0 {
		least = min(least, uint64(job.JobMemoryLimit))
	}
	return least
}
