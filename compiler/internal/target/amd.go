package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/gpudevice/catalog"
	"github.com/trivet/trivet/ndarray"
)

func describeAMD(id string) (Target, error) {
	parts := strings.Split(id, ":")
	processor, features := parts[0], parts[1:]
	computeUnits, known := catalog.AMD[processor]
	if !known {
		return Target{}, fmt.Errorf("no such AMD processor: want one of %s", names(catalog.AMD))
	}
	slices.Sort(features)
	for i, feature := range features {
		if !slices.Contains([]string{"sramecc+", "sramecc-", "xnack+", "xnack-"}, feature) {
			return Target{}, fmt.Errorf("no such feature %q: want sramecc or xnack, followed by + or -", feature)
		}
		if name := feature[:len(feature)-1]; i > 0 && strings.HasPrefix(features[i-1], name) {
			return Target{}, fmt.Errorf("%s is given twice", name)
		}
	}
	f := familyOf(processor)
	gpu := &GPU{
		Arch: strings.Join(append([]string{processor}, features...), ":"),
		Wave: f.wave, Units: max(computeUnits/f.computeUnits, 1), Registers: f.registers,
		SharedPerBlock: ldsPerComputeUnit, SharedPerUnit: f.computeUnits * ldsPerComputeUnit, Matrix: f.matrix,
	}
	gpu.Costs = f.costs(gpu.Units)
	rows := ndarray.Int8
	if slices.ContainsFunc(f.matrix, func(m Matrix) bool { return m.SignsFirst }) {
		rows = 0
	}
	return Target{Name: "rocm:" + gpu.Arch, Kind: ROCm, GPU: gpu, Rows: rows}, nil
}

const ldsPerComputeUnit = 64 * kib

// amdFamily holds what AMD publishes of a family's largest product, in its white papers and instruction set guides.
// Rates are for one unit and one cycle.
type amdFamily struct {
	wave         int
	computeUnits int // in a unit
	registers    int
	threads      int // that a unit holds
	matrix       []Matrix

	multiplyAdds float64 // of float32, without matrix instructions
	ldsBytes     float64
	cacheBytes   float64 // from L2
	memoryBytes  float64 // at the peak clock
	cachePerUnit int     // the size of the last cache, divided among the units
}

var (
	gcn = amdFamily{ // Radeon Instinct MI50
		wave: 64, computeUnits: 1, registers: 256, threads: 2560,
		multiplyAdds: 64, ldsBytes: 128, cacheBytes: 16 * 64 / 60.0, memoryBytes: 1024 / 1.725 / 60, cachePerUnit: 4 * mib / 60,
	}
	cdna2 = amdFamily{ // Instinct MI210
		wave: 64, computeUnits: 1, registers: 512, threads: 2048, matrix: cdna2Instructions,
		multiplyAdds: 128, ldsBytes: 128, cacheBytes: 32 * 128 / 104.0, memoryBytes: 1638 / 1.7 / 104, cachePerUnit: 8 * mib / 104,
	}
	cdna3 = amdFamily{ // Instinct MI300X
		wave: 64, computeUnits: 1, registers: 512, threads: 2048, matrix: cdna3Instructions,
		multiplyAdds: 128, ldsBytes: 128, cacheBytes: 16 * 128 / 38.0, memoryBytes: 5300 / 2.1 / 304, cachePerUnit: 256 * mib / 304,
	}
	rdna2 = amdFamily{ // Radeon RX 6900 XT
		wave: 32, computeUnits: 2, registers: 1024, threads: 2048,
		multiplyAdds: 128, ldsBytes: 256, cacheBytes: 16 * 128 / 40.0, memoryBytes: 512 / 2.25 / 40, cachePerUnit: 128 * mib / 40,
	}
	rdna3 = amdFamily{ // Radeon RX 7900 XTX
		wave: 32, computeUnits: 2, registers: 1024, threads: 2048, matrix: rdna3Instructions,
		multiplyAdds: 256, ldsBytes: 256, cacheBytes: 24 * 128 / 48.0, memoryBytes: 960 / 2.5 / 48, cachePerUnit: 96 * mib / 48,
	}
	rdna4 = amdFamily{ // Radeon RX 9070 XT
		wave: 32, computeUnits: 2, registers: largeRegisterFile, threads: 2048, matrix: rdna4Instructions,
		multiplyAdds: 256, ldsBytes: 256, cacheBytes: 16 * 128 / 32.0, memoryBytes: 640 / 2.97 / 32, cachePerUnit: 64 * mib / 32,
	}
)

const largeRegisterFile = 1536

func familyOf(processor string) amdFamily {
	switch processor {
	case "gfx90a":
		return cdna2
	case "gfx942":
		f := cdna3
		f.matrix = gfx942Instructions
		return f
	case "gfx950", "gfx9-4-generic":
		return cdna3
	case "gfx1100", "gfx1101", "gfx1151":
		f := rdna3
		f.registers = largeRegisterFile
		return f
	case "gfx1102", "gfx1103", "gfx1150", "gfx1152", "gfx1153", "gfx11-generic":
		return rdna3
	case "gfx1200", "gfx1201", "gfx12-generic":
		return rdna4
	}
	if strings.HasPrefix(processor, "gfx8") || strings.HasPrefix(processor, "gfx9") {
		return gcn
	}
	return rdna2 // also for the newest, whose matrix instructions are neither gfx11's nor gfx12's
}

// AMD publishes rates, and no latencies. These are estimates, which no AMD GPU has checked.
const (
	amdMemoryLatency = 700  // cycles
	amdLaunchCycles  = 5000 // from the end of one kernel to the start of the next
	// exposed is the share of a read or a copy that the arithmetic of other waves does not hide.
	exposed = 0.5
	// The instructions of one lane, for each sum of an epilogue, for a transcendental function, and to decode a weight.
	sumInstructions, transcendentalInstructions, decodeInstructions = 16, 8, 5
)

func (f amdFamily) costs(units int) GPUCosts {
	const stepBytes, stepHalves, sumBytes, simds = 128, 64, 4, 4
	sumsPerCycle, copies := f.multiplyAdds/stepHalves, 1.0
	if len(f.matrix) > 0 {
		m := f.matrix[0] // for float16
		sumsPerCycle = float64(simds*m.M*m.N*m.K) / float64(m.Cycles*stepHalves)
		copies = float64(m.A.Lanes()*m.A.Elements()) / float64(m.M*m.K)
	}
	ldsRowCycles, memoryBytes := stepBytes/f.ldsBytes, f.memoryBytes*float64(units)
	sumCycles := sumInstructions/f.multiplyAdds + exposed*sumBytes/f.memoryBytes
	return GPUCosts{
		StepSumsPerCycle: sumsPerCycle, PlainTermsPerStep: f.multiplyAdds / sumsPerCycle,
		Wave: WaveCosts{
			MultiplyShare: 1, ReadLines: exposed * copies * ldsRowCycles * sumsPerCycle, IdleWaves: exposed,
			CopyRowCycles: exposed * (stepBytes/f.cacheBytes + ldsRowCycles), SumCycles: sumCycles, LoneSumCycles: sumCycles / exposed,
		},
		BlockCycles: 2 * amdMemoryLatency, CopyCycles: exposed * amdMemoryLatency, LoneStageFactor: 2, LateWordCycles: amdMemoryLatency / sumInstructions,
		TranscendentalCycles: transcendentalInstructions / f.multiplyAdds,
		SplitSumCycles:       sumBytes / f.cacheBytes, SecondKernelCycles: amdLaunchCycles, PartsPerCycle: memoryBytes / sumBytes,
		PackCycles: amdLaunchCycles, PackBytesPerCycle: memoryBytes / 2, // it reads and writes each
		DecodeCycles: decodeInstructions / f.multiplyAdds, Vector: vectorInstructions,

		CachedBytes: f.cachePerUnit * units / 3, // a kernel's other tensors take the rest
		BusyThreads: 4 * simds * f.wave, StreamingThreads: f.threads / 2, FullThreads: f.threads,
		BusyAttentionWaves: 4 * simds, LaunchBoundElements: f.threads,
	}
}
