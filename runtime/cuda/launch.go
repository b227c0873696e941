package cuda

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

type kernelState struct {
	code          gpudevice.CodeHandle
	shared        int  // the dynamic shared memory that the kernel has been allowed
	largeClusters bool // it has been allowed clusters above portableCluster
}

func (c *primaryContext) Load(code []byte) (module gpudevice.CodeHandle, err error) {
	image := append(slices.Clip(code), 0) // PTX is read up to a NUL
	log := make([]byte, 4096)
	var pinner runtime.Pinner
	pinner.Pin(&log[0])
	defer pinner.Unpin()
	options := [...]int32{jitErrorLog, jitErrorLogSize}
	values := [...]uintptr{uintptr(unsafe.Pointer(&log[0])), uintptr(len(log))}
	err = c.api.load.Call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&image[0])),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values)))
	if err != nil {
		return 0, fmt.Errorf("%w; the driver is for CUDA %d.%d%s", err, c.version/1000, c.version%1000/10,
			strings.TrimRight("\n"+gpudevice.CString(log), "\n"))
	}
	return module, nil
}

func (c *primaryContext) Unload(code gpudevice.CodeHandle) error {
	c.mutex.Lock()
	maps.DeleteFunc(c.kernels, func(_ gpudevice.KernelHandle, state *kernelState) bool { return state.code == code })
	c.mutex.Unlock()
	return c.api.unload.Call(uintptr(code))
}

func (c *primaryContext) Kernel(code gpudevice.CodeHandle, name string) (kernel gpudevice.KernelHandle, err error) {
	symbol := append([]byte(name), 0)
	if err := c.api.function.Call(uintptr(unsafe.Pointer(&kernel)), uintptr(code), uintptr(unsafe.Pointer(&symbol[0]))); err != nil {
		return 0, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.kernels[kernel] == nil {
		c.kernels[kernel] = &kernelState{code: code}
	}
	return kernel, nil
}

func (c *primaryContext) ParamSizes(kernel gpudevice.KernelHandle) (sizes []int, ok bool) {
	for c.api.paramInfo.Found() {
		var offset, size int
		status := c.api.paramInfo.Status(uintptr(kernel), uintptr(len(sizes)), uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size)))
		if status != 0 {
			return sizes, status == gpudevice.StatusInvalidValue
		}
		sizes = append(sizes, size)
	}
	return nil, false
}

// portableCluster is the most blocks that a cluster may have unless its kernel opts in to more.
const portableCluster = 8

func isLarge(cluster [3]int) bool {
	sizes := narrow(cluster)
	return float64(sizes[0])*float64(sizes[1])*float64(sizes[2]) > portableCluster
}

// allow raises a kernel's limits whenever a launch asks for more than any before it.
func (c *primaryContext) allow(l *gpudevice.Launch) error {
	large := isLarge(l.Cluster) || isLarge(l.PreferredCluster)
	if l.Shared == 0 && !large {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	state := c.kernels[l.Kernel]
	if l.Shared > state.shared {
		if err := c.api.setAttribute.Call(uintptr(l.Kernel), functionMaxDynamicShared, uintptr(l.Shared)); err != nil {
			return fmt.Errorf("allow %d bytes of dynamic shared memory: %w", l.Shared, err)
		}
		state.shared = l.Shared
	}
	if large && !state.largeClusters {
		if err := c.api.setAttribute.Call(uintptr(l.Kernel), functionLargeClusters, 1); err != nil {
			return fmt.Errorf("allow clusters of over %d blocks: %w", portableCluster, err)
		}
		state.largeClusters = true
	}
	return nil
}

// inClusters restates the launch of a kernel whose code fixes its block and cluster. The driver takes no size for
// either, and a grid that counts clusters.
func inClusters(l gpudevice.Launch) (*gpudevice.Launch, error) {
	cluster := narrow(l.Cluster)
	if l.PreferredCluster != [3]int{} && narrow(l.PreferredCluster) != cluster {
		return nil, fmt.Errorf("the kernel requires clusters of %v blocks, so it cannot prefer %v", cluster, l.PreferredCluster)
	}
	grid := l.Grid
	for axis, blocks := range cluster {
		if grid[axis]%int(blocks) != 0 {
			return nil, fmt.Errorf("the grid of %v blocks does not divide into the kernel's clusters of %v", grid, cluster)
		}
		l.Grid[axis] /= int(blocks)
	}
	l.Block, l.Cluster, l.PreferredCluster = [3]int{requiredBlockDimension, 1, 1}, [3]int{}, [3]int{}
	return &l, nil
}

func (c *primaryContext) Launch(_ context.Context, l *gpudevice.Launch, stream gpudevice.StreamHandle) (err error) {
	if err := c.allow(l); err != nil {
		return err
	}
	if l.RequiredBlock {
		if l, err = inClusters(*l); err != nil {
			return err
		}
	}
	// These are pointers to the collector, and so keep the arguments on the heap and alive.
	params := make([]*byte, len(l.Offsets)+1)
	for i, offset := range l.Offsets {
		params[i] = &l.Args[offset]
	}
	attributes := attributesOf(l)
	if len(attributes) == 0 && !l.RequiredBlock {
		return c.api.launch.Call(uintptr(l.Kernel),
			uintptr(l.Grid[0]), uintptr(l.Grid[1]), uintptr(l.Grid[2]),
			uintptr(l.Block[0]), uintptr(l.Block[1]), uintptr(l.Block[2]),
			uintptr(l.Shared), uintptr(stream), uintptr(unsafe.Pointer(&params[0])), 0)
	}
	config := launchConfig{
		grid: narrow(l.Grid), block: narrow(l.Block), shared: uint32(l.Shared), stream: stream,
		attributes: unsafe.SliceData(attributes), attributeCount: uint32(len(attributes)),
	}
	return c.api.launchExtended.Call(uintptr(unsafe.Pointer(&config)), uintptr(l.Kernel), uintptr(unsafe.Pointer(&params[0])), 0)
}

func attributesOf(l *gpudevice.Launch) (attributes []launchAttribute) {
	add := func(wanted bool, id uint64, value [3]uint32) {
		if wanted {
			attributes = append(attributes, launchAttribute{id, [16]uint32{value[0], value[1], value[2]}})
		}
	}
	add(l.Overlap, launchOverlap, [3]uint32{1})
	add(l.Cooperative, launchCooperative, [3]uint32{1})
	add(l.Cluster != [3]int{}, launchCluster, narrow(l.Cluster))
	add(l.PreferredCluster != [3]int{}, launchPreferredCluster, narrow(l.PreferredCluster))
	return attributes
}

// narrow counts an axis that was not named as 1.
func narrow(sizes [3]int) [3]uint32 {
	return [3]uint32{uint32(max(sizes[0], 1)), uint32(max(sizes[1], 1)), uint32(max(sizes[2], 1))}
}
