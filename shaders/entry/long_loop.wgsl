// Counts the iterations that one invocation really gets. The run-time zero keeps the compiler from
// replacing the loop by its result.

@group(0) @binding(1) var<storage, read_write> done: array<u32>;

@compute @workgroup_size(1)
fn main() {
    var iterations = 0u;
    for (var i = 0u; i < params.size; i++) {
        iterations += 1u + (iterations * i & params.zero);
    }
    done[0] = iterations;
}
