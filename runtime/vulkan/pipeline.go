package vulkan

import (
	"bytes"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/serialize"
)

// pipeline is a kernel that the driver has compiled.
type pipeline struct {
	*kernel
	handle, layout, setLayout uintptr
}

// program is a module's pipelines, by name.
type program map[string]gpudevice.KernelHandle

// Load compiles on every core: a model has dozens of kernels, and each takes tens of milliseconds.
func (d *device) Load(stream []byte) (gpudevice.CodeHandle, error) {
	code, err := serialize.ReadDeviceCode(bytes.NewReader(stream))
	if err != nil {
		return 0, err
	}
	kernels, err := readKernels(code)
	if err != nil {
		return 0, err
	}
	made := make([]*pipeline, len(kernels))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, k := range kernels {
		group.Go(func() (err error) {
			if made[i], err = d.newPipeline(k); err != nil {
				return fmt.Errorf("shader %q: %w", k.name, err)
			}
			return nil
		})
	}
	err = group.Wait()
	loaded := program{}
	for _, p := range made {
		if p != nil {
			loaded[p.name] = d.pipelines.add(p)
		}
	}
	if err != nil {
		d.destroyProgram(loaded)
		return 0, err
	}
	return d.programs.add(&loaded), nil
}

func (d *device) Kernel(code gpudevice.CodeHandle, name string) (gpudevice.KernelHandle, error) {
	loaded, err := d.programs.get(code)
	if err != nil {
		return 0, err
	}
	return (*loaded)[name], nil // every function has a shader
}

func (d *device) Unload(code gpudevice.CodeHandle) error {
	loaded, err := d.programs.remove(code)
	if err == nil {
		d.finish()
		d.destroyProgram(*loaded)
	}
	return err
}

func (d *device) destroyProgram(loaded program) {
	for _, handle := range loaded {
		if p, err := d.pipelines.remove(handle); err == nil {
			d.destroyPipeline(p)
		}
	}
}

func (d *device) destroyPipeline(p *pipeline) {
	d.destroy(&d.api.destroyPipeline, p.handle)
	d.destroy(&d.api.destroyLayout, p.layout)
	d.destroy(&d.api.destroySetLayout, p.setLayout)
}

func (d *device) newPipeline(k *kernel) (*pipeline, error) {
	if err := d.admit(k); err != nil {
		return nil, err
	}
	p := &pipeline{kernel: k}
	err := d.layOut(p)
	if err == nil {
		err = d.compile(p)
	}
	if err = d.driver.validated(err); err != nil {
		d.destroyPipeline(p)
		return nil, err
	}
	k.words = nil
	return p, nil
}

// descriptorType returns the type of a binding of TVM's: the buffers come first, and then perhaps the scalars.
func (k *kernel) descriptorType(binding int) uint32 {
	if binding < k.handles {
		return descriptorStorage
	}
	return descriptorUniform
}

func (k *kernel) bindings() int { return k.handles + min(k.uniformSize, 1) }

func (d *device) layOut(p *pipeline) (err error) {
	info := pipelineLayoutCreateInfo{sType: typePipelineLayout}
	if p.pushSize > 0 {
		info.pushConstantRangeCount, info.pPushConstantRanges = 1, &pushConstantRange{stageFlags: shaderCompute, size: uint32(p.pushSize)}
	}
	if bindings := make([]descriptorSetLayoutBinding, p.bindings()); len(bindings) > 0 {
		for i := range bindings {
			bindings[i] = descriptorSetLayoutBinding{binding: uint32(i), descriptorType: p.descriptorType(i), descriptorCount: 1, stageFlags: shaderCompute}
		}
		set := descriptorSetLayoutCreateInfo{sType: typeDescriptorSetLayout, bindingCount: uint32(len(bindings)), pBindings: &bindings[0]}
		if p.setLayout, err = create(d, &d.api.createSetLayout, &set); err != nil {
			return err
		}
		info.setLayoutCount, info.pSetLayouts = 1, &p.setLayout
	}
	p.layout, err = create(d, &d.api.createLayout, &info)
	return err
}

func (d *device) compile(p *pipeline) error {
	stage := pipelineShaderStageCreateInfo{sType: typePipelineShaderStage, stage: shaderCompute, pName: cString(p.name)}
	if err := d.fixSubgroups(&stage, p.kernel); err != nil {
		return err
	}
	module, err := create(d, &d.api.createShader, &shaderModuleCreateInfo{
		sType: typeShaderModule, codeSize: uintptr(len(p.words)) * unsafe.Sizeof(p.words[0]), pCode: &p.words[0],
	})
	if err != nil {
		return err
	}
	defer d.destroy(&d.api.destroyShader, module)
	stage.module = module
	info := computePipelineCreateInfo{sType: typeComputePipeline, stage: stage, layout: p.layout}
	return d.api.createPipelines.Call(d.handle, 0, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&p.handle)))
}

// fixSubgroups asks for subgroups of the size that a generated shader needs, with no idle lanes if its blocks allow that.
func (d *device) fixSubgroups(stage *pipelineShaderStageCreateInfo, k *kernel) error {
	if !k.isGenerated() || k.flags.Wave() == 0 {
		return nil
	}
	size, err := d.subgroupFor(k.flags, k.blockSize())
	if err != nil {
		return err
	}
	if _, largest, chosen := d.subgroupSizes(); chosen {
		stage.pNext = unsafe.Pointer(&pipelineShaderStageRequiredSubgroupSizeCreateInfo{
			sType: typePipelineShaderStageRequiredSubgroupSize, requiredSubgroupSize: uint32(size),
		})
	} else {
		size = largest
	}
	if d.features.v13.computeFullSubgroups != 0 && int(k.threads[0])%size == 0 {
		stage.flags = fullSubgroups
	}
	return nil
}
