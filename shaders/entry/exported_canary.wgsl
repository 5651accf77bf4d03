{# Runs the functions of an include on known answers. A row holds the operands' words, then the results'.
   Adding the run-time zero to its index keeps the compiler from working the answers out itself. #}
// True if this device computes these functions correctly. Call it once, from one invocation.
fn {{ prefix }}_canary() -> bool {
    var passed = true;
{% for check in checks %}
    var cases{{ loop.index0 }} = array(
{% for row in check.rows %}
        array({{ row | map("hex") | join(", ") }}),
{% endfor %}
    );
    for (var i = 0u; i < {{ check.rows | length }}u; i++) {
        let row = cases{{ loop.index0 }}[i + runtime_zero];
        let result = {{ check.call }};
{% for condition in check.conditions %}
        passed &= {{ condition }};
{% endfor %}
    }
{% endfor %}
    return passed;
}
