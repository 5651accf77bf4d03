"""Submits commands, and makes the device prove that they ran.

A driver may drop work and still report it done, as Metal does after its watchdog. So the device
keeps a status word, whose value the host can foretell:

- Each dispatch adds 1.
- Each compute pass ends in a receipt, which adds the submission's ticket. That shows that the pass
  reached its end, and that its parameters arrived, since the ticket is the first of them.
- Each run of copies ends by copying the ticket beside the word, where the next receipt adds it.

Whatever is lost leaves the word short for good. Each submission ends by copying it to where `wait`
reads it. The signals of programs lie beside it, and travel with it.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

import wgpu

from gpufma.backends.memory import padded
from gpufma.backends.wgpu.codegen.templates import Shader, render
from gpufma.backends.wgpu.runtime.pipeline import Pipeline, Range

# What the dispatches of one submission may take together, each padded.
PARAMETER_BYTES = 1 << 17

_TICKET_BYTES = padded(4)
_STATUS = struct.Struct("<3I")  # the word, a ticket that was copied, and the signals
_STATUS_BYTES, _SIGNALS_AT = _STATUS.size, 8
_BIND_GROUPS = 1024
_Usage = wgpu.BufferUsage


class Dispatch(NamedTuple):
    pipeline: Pipeline
    ranges: tuple[Range, ...]
    parameters: bytes  # padded
    workgroups: int
    shared: bool  # whether the user can reach one of the buffers, which no cache may then hold


class Copy(NamedTuple):
    source: wgpu.GPUBuffer
    start: int
    destination: wgpu.GPUBuffer
    place: int
    size: int


class Clear(NamedTuple):
    buffer: wgpu.GPUBuffer
    start: int
    size: int


Command = Dispatch | Copy | Clear


class WorkLost(Exception):
    """The status word is not what the submissions so far should have made it."""


class Queue:
    """Use it on the context's worker."""

    def __init__(self, device: wgpu.GPUDevice) -> None:
        self._device = device
        self._parameters = device.create_buffer(
            size=_TICKET_BYTES + PARAMETER_BYTES,
            usage=_Usage.UNIFORM | _Usage.COPY_SRC | _Usage.COPY_DST,
        )
        self._status = device.create_buffer(
            size=_STATUS_BYTES, usage=_Usage.STORAGE | _Usage.COPY_SRC | _Usage.COPY_DST
        )
        self._report = device.create_buffer(
            size=_STATUS_BYTES, usage=_Usage.MAP_READ | _Usage.COPY_DST
        )
        self._receipt = Pipeline(device, Shader(render("entry/receipt.wgsl"), ("ticket",), ()))
        self._receipt_group = self.bind(self._receipt, ())
        self._bind_groups: dict[tuple[Pipeline, tuple[Range, ...]], wgpu.GPUBindGroup] = {}
        self._ticket = 0
        self._expected = 0
        self.in_flight = 0
        self.signals = 0  # those that have arrived, and that nobody has taken

    def bind(self, pipeline: Pipeline, ranges: Sequence[Range]) -> wgpu.GPUBindGroup:
        parameters = self._parameters, 0, pipeline.parameter_bytes
        return pipeline.bind([parameters, *ranges, (self._status, 0, _STATUS_BYTES)])

    def _bind_group(self, dispatch: Dispatch) -> wgpu.GPUBindGroup:
        key = dispatch.pipeline, dispatch.ranges
        if dispatch.shared:
            return self.bind(*key)
        group = self._bind_groups.get(key)
        if group is None:
            if len(self._bind_groups) >= _BIND_GROUPS:
                self._bind_groups.clear()
            group = self._bind_groups[key] = self.bind(*key)
        return group

    def forget(self, buffer: wgpu.GPUBuffer | None = None) -> None:
        """Drop the bind groups that keep `buffer` alive, or all of them."""
        self._bind_groups = {
            (pipeline, ranges): group
            for (pipeline, ranges), group in self._bind_groups.items()
            if buffer is not None and all(raw is not buffer for raw, _, _ in ranges)
        }

    def is_alive(self) -> bool:
        """Writing is one of the few calls that raise on a lost device; others log or abort."""
        try:
            self._device.queue.write_buffer(self._parameters, 0, bytes(4))
        except wgpu.GPUError:
            return False
        return True

    def _compute(
        self, encoder: wgpu.GPUCommandEncoder, dispatches: list[Dispatch], parameters: bytearray
    ) -> None:
        compute, pipeline = encoder.begin_compute_pass(), None
        for dispatch in dispatches:
            if dispatch.pipeline is not pipeline:
                pipeline = dispatch.pipeline
                compute.set_pipeline(pipeline.raw)
            compute.set_bind_group(0, self._bind_group(dispatch), (len(parameters),))
            compute.dispatch_workgroups(dispatch.workgroups)
            parameters += dispatch.parameters
            self._expected += dispatch.pipeline.counted
        compute.set_pipeline(self._receipt.raw)
        compute.set_bind_group(0, self._receipt_group, (0,))
        compute.dispatch_workgroups(1)
        compute.end()
        self._expected += self._ticket

    def _transfer(self, encoder: wgpu.GPUCommandEncoder, commands: list[Copy | Clear]) -> None:
        for command in commands:
            if isinstance(command, Copy):
                encoder.copy_buffer_to_buffer(*command)
            else:
                encoder.clear_buffer(*command)
        encoder.copy_buffer_to_buffer(self._parameters, 0, self._status, 4, 4)
        self._expected += self._ticket

    def submit(self, commands: Sequence[Command]) -> None:
        """`commands` is not empty. After an error, the queue is of no more use."""
        self._ticket = self._ticket % 0xFFFFFFFF + 1
        parameters = bytearray(self._ticket.to_bytes(_TICKET_BYTES, "little"))
        encoder = self._device.create_command_encoder()
        for computes, run in itertools.groupby(commands, lambda c: isinstance(c, Dispatch)):
            if computes:
                self._compute(encoder, list(run), parameters)  # type: ignore[arg-type]
            else:
                self._transfer(encoder, list(run))  # type: ignore[arg-type]
        if not computes:
            self._compute(encoder, [], parameters)
        encoder.copy_buffer_to_buffer(self._status, 0, self._report, 0, _STATUS_BYTES)
        finished = encoder.finish()
        # This comes last because it raises on a lost device, where submitting would abort.
        self._device.queue.write_buffer(self._parameters, 0, parameters)
        self._device.queue.submit([finished])
        self.in_flight += 1

    def wait(self, to_map: Sequence[wgpu.GPUBuffer] = ()) -> None:
        """Finish all submissions, check that they ran, and map staging buffers."""
        # NOSYNC skips an empty submission that only matters after queue.write_buffer.
        promises = [
            raw.map_async("WRITE" if raw.usage & _Usage.MAP_WRITE else "READ_NOSYNC")
            for raw in (*to_map, self._report)
        ]
        # The public way to wait hands over to a polling thread, which triples the latency.
        self._device._poll_wait()
        is_news, self.in_flight = self.in_flight > 0, 0
        for promise in promises:
            promise.sync_wait()
        done, _, signals = _STATUS.unpack(self._report.read_mapped())
        self._report.unmap()
        if done != self._expected & 0xFFFFFFFF:
            raise WorkLost("its driver dropped work, as it may after a time-out or a reset")
        if signals and is_news:
            self.signals |= signals
            self._device.queue.write_buffer(self._status, _SIGNALS_AT, bytes(4))
