"""Mesa's compiler for AMD, on a device that exists only in name. wgpu refuses such a device."""

import os
import sys
from pathlib import Path

import vulkan as vk

_EXTENSIONS = ["VK_KHR_pipeline_executable_properties", "VK_EXT_robustness2"]
_BINDINGS = 32


def _first_adapter(family):
    manifests = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    if not manifests:
        sys.exit("RADV is missing; install it with `apt-get install mesa-vulkan-drivers`")
    drivers = os.pathsep.join(map(str, manifests))
    os.environ.update(VK_ICD_FILENAMES=drivers, VK_DRIVER_FILES=drivers, RADV_FORCE_FAMILY=family)
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
    return vk.vkEnumeratePhysicalDevices(instance)[0]


def _open(adapter):
    half = vk.VkPhysicalDeviceShaderFloat16Int8Features(shaderFloat16=True)
    robust = vk.VkPhysicalDeviceRobustness2FeaturesEXT(pNext=half, robustBufferAccess2=True)
    statistics = vk.VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR(
        pNext=robust, pipelineExecutableInfo=True
    )
    info = vk.VkDeviceCreateInfo(
        pNext=statistics,
        pQueueCreateInfos=[vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1.0])],
        ppEnabledExtensionNames=_EXTENSIONS,
        pEnabledFeatures=vk.VkPhysicalDeviceFeatures(
            shaderFloat64=True, shaderInt64=True, robustBufferAccess=True
        ),
    )
    return vk.vkCreateDevice(adapter, info, None)


def _layout(device):
    """One serves every shader: the parameters, then storage buffers."""
    kinds = [vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC]
    kinds += [vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER] * (_BINDINGS - 1)
    bindings = [
        vk.VkDescriptorSetLayoutBinding(k, kind, 1, vk.VK_SHADER_STAGE_COMPUTE_BIT)
        for k, kind in enumerate(kinds)
    ]
    info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
    sets = [vk.vkCreateDescriptorSetLayout(device, info, None)]
    return vk.vkCreatePipelineLayout(device, vk.VkPipelineLayoutCreateInfo(pSetLayouts=sets), None)


class Compiler:
    def __init__(self, family):
        self._device = _open(_first_adapter(family))
        self._layout = _layout(self._device)
        # The package's wrapper leaves the structures' types unset, so this calls the driver itself.
        name = "vkGetPipelineExecutableStatisticsKHR"
        address = vk.lib.vkGetDeviceProcAddr(self._device, name.encode())
        self._get_statistics = vk.ffi.cast(f"PFN_{name}", address)

    def _pipeline(self, spirv):
        code = vk.VkShaderModuleCreateInfo(codeSize=len(spirv), pCode=spirv)
        module = vk.vkCreateShaderModule(self._device, code, None)
        entry_point = vk.ffi.new("char[]", b"main")  # must outlive the structure that points to it
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName=entry_point
        )
        info = vk.VkComputePipelineCreateInfo(
            flags=vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR, stage=stage, layout=self._layout
        )
        return vk.vkCreateComputePipelines(self._device, vk.VK_NULL_HANDLE, 1, [info], None)[0]

    def statistics(self, spirv):
        """What the compiler says of the machine code, by the names that it uses."""
        executable = vk.VkPipelineExecutableInfoKHR(pipeline=self._pipeline(spirv))
        count = vk.ffi.new("uint32_t *")
        self._get_statistics(self._device, vk.ffi.addressof(executable), count, vk.ffi.NULL)
        blank = {"sType": vk.VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR}
        found = vk.ffi.new("VkPipelineExecutableStatisticKHR[]", [blank] * count[0])
        self._get_statistics(self._device, vk.ffi.addressof(executable), count, found)
        return {vk.ffi.string(each.name).decode(): each.value.u64 for each in found}
