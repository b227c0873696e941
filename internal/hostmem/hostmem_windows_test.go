package hostmem

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/windows"
)

func TestOnlyAJobsLimitsThatAreSetCount(t *testing.T) {
	job := windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION{ProcessMemoryLimit: 100, JobMemoryLimit: 200}
	for flags, want := range map[uint32]uint64{
		0:                                   math.MaxInt,
		windows.JOB_OBJECT_LIMIT_JOB_MEMORY: 200,
		windows.JOB_OBJECT_LIMIT_JOB_MEMORY | windows.JOB_OBJECT_LIMIT_PROCESS_MEMORY: 100,
	} {
		job.BasicLimitInformation.LimitFlags = flags
		assert.Equal(t, want, jobLimit(&job))
	}
}
