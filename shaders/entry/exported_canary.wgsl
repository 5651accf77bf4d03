{# Known answers for the hardware forms in an include. A row is a, b, c and then the results. #}
// True if this device computes the hardware forms correctly. Call it once, from one invocation.
fn {{ prefix }}_canary() -> bool {
    var passed = true;
{% for check in checks %}
    var cases{{ loop.index0 }} = array(
{% for row in check.rows %}
        array({{ row | join(", ") }}),
{% endfor %}
    );
    for (var i = 0u; i < {{ check.rows | length }}u; i++) {
        let row = cases{{ loop.index0 }}[i + runtime_zero];
        let result = {{ check.name }}(row[0], row[1], row[2]);
{% for k in range(check.rows[0] | length - 3) %}
        passed &= u{{ 32 * check.words }}_is_zero(result[{{ k }}] ^ row[{{ k + 3 }}]);
{% endfor %}
    }
{% endfor %}
    return passed;
}
