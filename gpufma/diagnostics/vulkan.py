"""Runs SPIR-V straight on Vulkan, where its decorations reach the driver. Needs gpufma[vulkan]."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TypeAlias

import numpy as np
import vulkan as vk

from gpufma.backends.wgpu.runtime.adapters import quiet_drivers
from gpufma.core.binary import Bits

# One of Vulkan's objects.
Handle: TypeAlias = object

_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT


class _Session:
    """A Vulkan device whose objects are destroyed, newest first, with `cleanup`."""

    def __init__(self, name: str, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 1, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        cleanup.callback(vk.vkDestroyInstance, instance, None)
        physical = next(
            (
                p
                for p in vk.vkEnumeratePhysicalDevices(instance)
                if vk.vkGetPhysicalDeviceProperties(p).deviceName == name
            ),
            None,
        )
        if physical is None:
            raise RuntimeError(f"Vulkan has no device named {name!r}")
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        self.family = next(
            k for k, f in enumerate(families) if f.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
        )
        queues = [vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, pQueuePriorities=[1.0])]
        offered = vk.vkGetPhysicalDeviceFeatures(physical)
        features = vk.VkPhysicalDeviceFeatures(
            shaderFloat64=offered.shaderFloat64, shaderInt64=offered.shaderInt64
        )
        info = vk.VkDeviceCreateInfo(pQueueCreateInfos=queues, pEnabledFeatures=features)
        self.device = vk.vkCreateDevice(physical, info, None)
        cleanup.callback(vk.vkDestroyDevice, self.device, None)
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)

    def create(self, kind: str, **fields: object) -> Handle:
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return self.own(kind, getattr(vk, f"vkCreate{kind}")(self.device, info, None))

    def own(self, kind: str, handle: Handle) -> Handle:
        self._cleanup.callback(getattr(vk, f"vkDestroy{kind}"), self.device, handle, None)
        return handle

    def buffer(self, array: Bits) -> tuple[Handle, Bits]:
        """A buffer that holds `array`, and its mapped memory."""
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        buffer = self.create("Buffer", size=array.nbytes + 15 & ~15, usage=usage)
        needs = vk.vkGetBufferMemoryRequirements(self.device, buffer)
        kind = next(
            k
            for k in range(self._memory.memoryTypeCount)
            if needs.memoryTypeBits >> k & 1
            and self._memory.memoryTypes[k].propertyFlags & _MAPPABLE == _MAPPABLE
        )
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(self.device, info, None)
        self._cleanup.callback(vk.vkFreeMemory, self.device, memory, None)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        mapped = np.frombuffer(vk.vkMapMemory(self.device, memory, 0, array.nbytes, 0), array.dtype)
        mapped[...] = array.reshape(-1)
        return buffer, mapped

    def descriptors(self, buffers: Sequence[Handle]) -> tuple[Handle, Handle]:
        """The layout and the set: a uniform buffer, then storage buffers."""
        kinds = [vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER] + [vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER] * (
            len(buffers) - 1
        )
        bindings = [
            vk.VkDescriptorSetLayoutBinding(k, kind, 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
            for k, kind in enumerate(kinds)
        ]
        layout = self.create("DescriptorSetLayout", pBindings=bindings)
        pool = self.create(
            "DescriptorPool",
            maxSets=1,
            pPoolSizes=[vk.VkDescriptorPoolSize(kind, 1) for kind in kinds],
        )
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[layout])
        descriptors = vk.vkAllocateDescriptorSets(self.device, info)[0]
        for k, (kind, buffer) in enumerate(zip(kinds, buffers)):
            whole = [vk.VkDescriptorBufferInfo(buffer, 0, vk.ffi.cast("VkDeviceSize", -1))]
            write = vk.VkWriteDescriptorSet(
                dstSet=descriptors,
                dstBinding=k,
                descriptorCount=1,
                descriptorType=kind,
                pBufferInfo=whole,
            )
            vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)
        return layout, descriptors

    def dispatch(
        self, pipeline: Handle, layout: Handle, descriptors: Handle, workgroups: int
    ) -> None:
        pool = self.create("CommandPool", queueFamilyIndex=self.family)
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self.device, info)[0]
        compute = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdBindPipeline(commands, compute, pipeline)
        vk.vkCmdBindDescriptorSets(commands, compute, layout, 0, 1, [descriptors], 0, None)
        vk.vkCmdDispatch(commands, workgroups, 1, 1)
        to_host = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(commands, *stages, 0, 1, [to_host], 0, None, 0, None)
        vk.vkEndCommandBuffer(commands)
        queue = vk.vkGetDeviceQueue(self.device, self.family, 0)
        vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(queue)


def run(device_name: str, module: bytes, arrays: Sequence[Bits], count: int) -> list[Bits]:
    """`arrays` after the module's `main` ran on them, with the parameters 0 and `count`.

    Workgroups must have at least 64 invocations.
    """
    with quiet_drivers(), ExitStack() as cleanup:
        session = _Session(device_name, cleanup)
        buffers, mapped = zip(*map(session.buffer, (np.array([0, count], np.uint32), *arrays)))
        set_layout, descriptors = session.descriptors(buffers)
        layout = session.create("PipelineLayout", pSetLayouts=[set_layout])
        shader = session.create("ShaderModule", codeSize=len(module), pCode=module)
        entry_point = vk.ffi.new("char[]", b"main")  # must outlive the structure that points to it
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=shader, pName=entry_point
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        made = vk.vkCreateComputePipelines(session.device, vk.VK_NULL_HANDLE, 1, [info], None)
        session.dispatch(session.own("Pipeline", made[0]), layout, descriptors, -(-count // 64))
        return [memory.reshape(array.shape).copy() for memory, array in zip(mapped[1:], arrays)]
