{# Reads the elements of `share`, applies the job's program, and runs the caller's statements on each
   `term`. They also see its `element` in the row, `present`, which is false outside the row,
   and `low_product`, which
   is true for a product with a low word.

   If `unrolled`, each lane of a packet has its own code, and the loop ends once `missed` is set. #}
{% import "entry/elements.wgsl" as elements %}
{% macro each_term(unrolled) %}
    for (var n = 0u; {{ "(n < share.count) & !missed" if unrolled else "n < share.count" }}; n++) {
        let at = share.first + n * params.weave;
{% for x in operands[:job.varying] %}
{% if x.in_packets %}
        let {{ x.name }}_at = share.{{ x.name }} / LANES + at;
{% for k in range(x.vectors) %}
        let {{ x.name }}_packet{{ k }} = {{ x.load(k, x.name ~ "_at") }};
{% endfor %}
{% else %}
{% for lane in range(lanes) %}
{% set index = "%s_at%d" % (x.name, lane) %}
        let {{ index }} = share.{{ x.name }} + min(at * LANES + {{ lane }}u, share.length - 1u) * params.{{ x.name }}_step;
        let {{ x.name }}_{{ lane }} = {{ elements.load(x.name, x.type, index) }};
{% endfor %}
{% endif %}
{% endfor %}
{% set looped = lanes > 1 and not unrolled %}
{% for body in ([any_lane] if looped else each_lane) %}
        {{ "for (var lane = 0u; lane < min(LANES, share.length - at * LANES); lane++) " if looped }}{
            {{ body.lines | join("\n            ") }}
{% for fmt in job.factors %}
            let factor{{ loop.index0 }} = factor_{{ fmt.suffix }}({{ body.results[loop.index0][0] }});
{% endfor %}
            let element = at * LANES + {{ "lane" if looped else "%du" % loop.index0 }};
            let present = (element >= share.skipped){{ " & (element < share.length)" if not loop.first }};
{% for term in job.terms %}
            {
                let term = {{ "product" if term | length == 2 else "single" }}_term(factor{{ term | join(", factor") }});
                let low_product = {{ "true" if grid.products and not loop.first else "false" }};
{{ caller() | indent(8, first=true) }}
            }
{% endfor %}
        }
{% endfor %}
    }
{% for x in operands[job.varying:] %}
    {
        let present = share.addends;
        let low_product = false;
        let term = single_term(factor_{{ x.type.suffix }}({{ elements.load(x.name, x.type, "share." ~ x.name) }}));
{{ caller() }}
    }
{% endfor %}
{%- endmacro %}
