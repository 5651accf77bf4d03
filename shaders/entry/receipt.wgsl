{# Ends each compute pass: adds the submission's ticket to the status word, and once more if copies
   left it beside the word. gpufma/backends/wgpu/runtime/submission.py says what the word proves. #}
{% import "entry/elements.wgsl" as elements %}
{{ elements.parameters(["ticket"]) }}
{{ elements.status(1) }}

@compute @workgroup_size(1)
fn main() {
    atomicAdd(&status.done, params.ticket + status.copied);
    status.copied = 0u;
}
