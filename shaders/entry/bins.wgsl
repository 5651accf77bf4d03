{# A counting sort by key, in two stages. Each key has `params.copies` counters, one for each stretch of the
   terms, so that fewer invocations meet at one. Counter k is `counts[k + 1]`.

   The first stage counts, and keeps each term's rank at its counter. Once `counts` holds running sums, the
   second moves each weight to its place, if that lies in the bound part of `sorted`. The order within a key
   differs between runs, which changes no exact sum. #}
{% import "entry/elements.wgsl" as elements %}

{{ elements.parameters(parameters) }}
{{ elements.storage(bindings) }}

@compute @workgroup_size({{ workgroup_size }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    {{ elements.count_dispatch() }}
    if id.x >= params.invocations {
        return;
    }
    // A few terms share the cost of starting an invocation. Neighbours take neighbouring terms.
    let first = id.x / {{ workgroup_size }}u * {{ workgroup_size * each }}u + id.x % {{ workgroup_size }}u;
    for (var term = first; term < min(first + {{ workgroup_size * each }}u, params.count); term += {{ workgroup_size }}u) {
        // Keys are below 2^31, so the low word of each will do.
        let key = keys[(params.keys_offset + term) * {{ keys.words }}u];
        let counter = key * params.copies + ((params.first + term) >> params.stretch_bits);
{% if stage == "count" %}
        atomicAdd(&counts[counter + 1u], 1u);
{% elif stage == "rank" %}
        ranks[term] = atomicAdd(&counts[counter + 1u], 1u);
{% else %}
        let place = counts[counter] + ranks[term] - params.sorted_first;
        if place < params.sorted_count {
            let weight = {{ elements.load("weights", weights, "params.weights_offset + term") }};
            {{ elements.store("sorted", weights, "place", "weight") | indent(8) }}
        }
{% endif %}
    }
}
