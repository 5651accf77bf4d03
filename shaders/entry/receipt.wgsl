{# Ends each compute pass. See gpufma/backends/wgpu/runtime/submission.py for what the status word proves. #}
{% import "entry/elements.wgsl" as elements %}
{{ elements.parameters(["ticket"]) }}
{{ elements.status(1) }}

@compute @workgroup_size(1)
fn main() {
    atomicAdd(&status.done, params.ticket + status.copied);
    status.copied = 0u;
}
